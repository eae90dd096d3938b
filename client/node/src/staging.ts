import { randomUUID } from "node:crypto";
import type * as v1 from "./v1.js";
import { stored } from "./value.js";

/** The bytes in each message of an upload, and the most that a value keeps in its request. */
export const CHUNK_BYTES = 1 << 20;
/** Many values that are each too small to be worth an upload must still fit one request. */
const MAX_INLINE_BYTES = 16 << 20;

/**
 * Takes the large literals out of the steps that append or work on tables, so that rows may have
 * any size. Returns a copy of the program that reads "$" names instead, and what to upload as them.
 */
export function stage(body: v1.Program): { program: v1.Program; staged: Map<string, v1.Tensor> } {
  const staged = new Map<string, v1.Tensor>();
  let room = MAX_INLINE_BYTES;
  const place = (input: v1.Operand): v1.Operand => {
    if (input.source.case !== "literal") return input;
    const size = input.source.value.data.length;
    if (size <= Math.min(room, CHUNK_BYTES)) {
      room -= size;
      return input;
    }
    const name = `$${randomUUID()}`;
    staged.set(name, input.source.value);
    return stored(name);
  };
  const steps = body.steps.map((step) => {
    const takesRows = step.op.case === "append" || step.op.case === "table";
    return takesRows ? { ...step, inputs: step.inputs.map(place) } : step;
  });
  return { program: { ...body, steps }, staged };
}
