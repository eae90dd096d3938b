/**
 * Strings as they travel. An element of a tensor is its length in 4 little-endian bytes and then
 * its UTF-8. Node and Protobuf-ES replace what they cannot encode or decode; this refuses it.
 */

import { isUtf8 } from "node:buffer";
import { invalid } from "./error.js";

/** What an element takes besides its text. */
export const LENGTH_BYTES = 4;

export function encode(strings: readonly string[]): Uint8Array {
  let size = 0;
  for (const text of strings) {
    if (typeof text !== "string") {
      throw invalid(`an element of string cannot be of type ${typeof text}`, "DTYPE_UNSUPPORTED");
    }
    checkText(text);
    size += LENGTH_BYTES + Buffer.byteLength(text);
  }
  const bytes = new Uint8Array(size);
  const buffer = bufferOf(bytes);
  let at = 0;
  for (const text of strings) {
    // Without a bound, Node writes nothing if 2 GiB or more of the buffer remain.
    const length = buffer.write(text, at + LENGTH_BYTES, Buffer.byteLength(text));
    at = buffer.writeUInt32LE(length, at) + length;
  }
  return bytes;
}

/** Returns the strings of bytes that `holds` has passed. */
export function decode(bytes: Uint8Array): string[] {
  const buffer = bufferOf(bytes);
  const strings: string[] = [];
  for (let end = 0; end < buffer.length; ) {
    const start = end + LENGTH_BYTES;
    end = start + buffer.readUInt32LE(end);
    // Unlike TextDecoder, this keeps a leading U+FEFF.
    const text = buffer.toString("utf8", start, end);
    if (text.includes("\uFFFD") && !isUtf8(buffer.subarray(start, end))) {
      throw invalid(`string ${strings.length} is not valid UTF-8`, "INVALID_UTF8");
    }
    strings.push(text);
  }
  return strings;
}

/** Whether the bytes are exactly this many strings. */
export function holds(bytes: Uint8Array, count: number): boolean {
  const buffer = bufferOf(bytes);
  let end = 0;
  for (let i = 0; i < count; i++) {
    if (end + LENGTH_BYTES > buffer.length) return false;
    end += LENGTH_BYTES + buffer.readUInt32LE(end);
  }
  return end === buffer.length;
}

/** Throws if a request, or a field of one, has a name or other text with a lone surrogate. */
export function checkText(field: unknown): void {
  if (typeof field === "string") {
    if (field.isWellFormed()) return;
    throw invalid("a string has a lone surrogate, which UTF-8 cannot hold", "INVALID_UTF8");
  }
  if (Array.isArray(field)) {
    field.forEach(checkText);
  } else if (field && typeof field === "object" && !ArrayBuffer.isView(field)) {
    Object.keys(field).forEach(checkText);
    Object.values(field).forEach(checkText);
  }
}

function bufferOf(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}
