// Marks: the messages by which haymow tells a component what it has asked for.

import { reject, setting } from "./haymow.js";
import { envelopeOf } from "./parts.js";

/** The rest of the message's label, if it is a mark of this kind. No user or tool can forge one. */
export function markOf({ role, content }, kind) {
  if (role !== "unknown" || content.length === 0) return undefined;
  const envelope = envelopeOf(content.at(-1));
  const start = `{"v":1,"labels":["haymow:${kind}:1:`;
  return envelope?.startsWith(start) ? envelope.slice(start.length, -'"]}'.length) : undefined;
}

/** Reject unless the host sends these marks. Without them, a view would be wrong. */
export function requireMarks(kind) {
  if (setting(`HAYMOW_${kind.toUpperCase()}`, "") === "1") return;
  reject(`This needs haymow as its host, and "marks": ["${kind}"] in package.json.`, "unknown");
}
