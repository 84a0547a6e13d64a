// Telling a message's parts apart. You should not need to edit it.

const MAGIC = new TextEncoder().encode("\0haymow\0");

const hasMagic = (bytes, at) => MAGIC.every((byte, index) => bytes[at + index] === byte);

export const textPart = (text) => ({ tag: "text", val: text });

/** Whether it is bytes: an image, another file, or the envelope. */
export const isBlob = (part) => part.tag === "blob";

/** The envelope carries what the interface has no field for. Keep it with its message. */
export function isEnvelope(part) {
  // A user's blob that starts with the magic bytes travels with them doubled.
  return isBlob(part) && hasMagic(part.val, 0) && !hasMagic(part.val, MAGIC.length);
}
