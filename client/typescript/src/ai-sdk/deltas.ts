/** A model's parts and a UI message's chunks carry text in the same way, a few letters at a time. */

interface Piece {
  type: string;
  id?: string;
  delta?: unknown;
  providerMetadata?: unknown;
}

/** Gives one piece that has the effect of both, if they are deltas of the same text. */
export function joinDeltas<T extends Piece>(first: T | undefined, second: T): T | undefined {
  if (typeof first?.delta !== "string" || typeof second.delta !== "string") return undefined;
  const isSameText = first.type === second.type && first.id === second.id;
  if (!isSameText || second.providerMetadata) return undefined;
  return { ...first, delta: first.delta + second.delta };
}

export function pushJoined<T extends Piece>(pieces: T[], piece: T): void {
  const joined = joinDeltas(pieces.at(-1), piece);
  if (joined) pieces[pieces.length - 1] = joined;
  else pieces.push(piece);
}
