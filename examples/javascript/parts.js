// Telling a message's parts apart. You should not need to edit it.

const MAGIC = new TextEncoder().encode("\0haymow\0");
const decoder = new TextDecoder();

const hasMagic = (bytes, at) => MAGIC.every((byte, index) => bytes[at + index] === byte);

export const textPart = (text) => ({ tag: "text", val: text });

/** The text that the model would read, if the part is one. */
export const textOf = (part) => (part.tag === "text" ? part.val : undefined);

/** Whether it is bytes: an image, another file, or the envelope. */
export const isBlob = (part) => part.tag === "blob";

/** The envelope carries what the interface has no field for. Keep it with its message. */
export function isEnvelope(part) {
  // A user's blob that starts with the magic bytes travels with them doubled.
  return isBlob(part) && hasMagic(part.val, 0) && !hasMagic(part.val, MAGIC.length);
}

/** Its JSON text, if the part is the envelope. */
export const envelopeOf = (part) =>
  isEnvelope(part) ? decoder.decode(part.val.subarray(MAGIC.length)) : undefined;
