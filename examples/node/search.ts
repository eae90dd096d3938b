// Stores a matrix, searches it, updates a row and searches again.

import { at, Client, Dtype, integer, Program, type Session, stored, Tensor } from "tensord";

const floats = (numbers: number[], shape?: number[]) =>
  Tensor.of(Dtype.F32, Float32Array.from(numbers), shape);

async function printBestRows(session: Session, query: number[]): Promise<void> {
  const search = new Program();
  const scores = search.apply("matmul", {}, stored("docs"), floats(query));
  const [, rows] = search.applyN(2, "topK", { k: integer(2) }, scores);
  search.fetch("rows", rows);
  const results = await session.execute(search);
  console.log("best rows:", results.get("rows").elements(Dtype.I64).join(", "));
}

using client = new Client();
await using session = await client.open();

await session.upload("docs", floats([1, 0, 0, 1, 0.6, 0.8], [3, 2]));
await printBestRows(session, [0, 1]);

const update = new Program();
const docs = update.apply("write", { subscripts: [at(0)] }, stored("docs"), floats([0, 2]));
update.store("docs", docs);
await session.execute(update);
await printBestRows(session, [0, 1]);
