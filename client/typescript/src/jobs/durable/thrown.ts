/** The errors that one run's steps and waits have given its handler. */
export class Thrown {
  /** Those of the steps since which the handler has started no call, by their keys. */
  readonly raised = new Map<string, unknown>();
  /** The errors that stand, by their steps. */
  readonly caught = new Map<string, unknown>();
  /** What each step really threw, by the copy that the handler was given. */
  readonly originals = new Map<unknown, unknown>();
  /** For each time-out or `ChildError`, the waits that it stands for. */
  readonly waitErrors = new Map<unknown, string[]>();
}
