// Telling a message's parts apart. You should not need to edit it.

const MARK = new TextEncoder().encode("\0haymow\0");

const hasMark = (bytes, at) => MARK.every((byte, index) => bytes[at + index] === byte);

export const textPart = (text) => ({ tag: "text", val: text });

/** Whether it is bytes: an image, another file, or the envelope. */
export const isBlob = (part) => part.tag === "blob";

/** The envelope carries what the interface has no field for. Keep it with its message. */
export function isEnvelope(part) {
  // A user's blob that starts with the mark travels with the mark doubled.
  return isBlob(part) && hasMark(part.val, 0) && !hasMark(part.val, MARK.length);
}
