// Stores a matrix, searches it, updates a row and searches again.

import { Client, Dtype, Tensor } from "tensord";

const floats = (numbers: number[], shape?: number[]) =>
  Tensor.of(Dtype.F32, Float32Array.from(numbers), shape);

using client = new Client();
await using session = await client.open();

async function printBestRows(query: number[]): Promise<void> {
  const results = await session.eval("top_k(docs @ q, 2)", { q: floats(query) });
  console.log("best rows:", results.get(1).elements(Dtype.I64).join(", "));
}

await session.upload("docs", floats([1, 0, 0, 1, 0.6, 0.8], [3, 2]));
await printBestRows([0, 1]);
await session.eval("docs[0] = row", { row: floats([0, 2]) });
await printBestRows([0, 1]);
