/** The events that would end a process, and the jobs of its pools with it. */

/** With these, a terminal or a supervisor asks a process to stop. */
export const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

type Listener = (detail: unknown) => void;

/** As much of Node's `process` as is needed. A browser has none. */
interface Process {
  on?(event: string, listener: Listener): void;
  off?(event: string, listener: Listener): void;
}

/** Has these events call `listener` and not end the process, until the result is called. */
export function intercept(events: string[], listener: Listener): () => void {
  const { process } = globalThis as { process?: Process };
  for (const event of events) process?.on?.(event, listener);
  return () => events.forEach((event) => process?.off?.(event, listener));
}
