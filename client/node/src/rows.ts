import { invalid } from "./error.js";
import type { Results } from "./results.js";
import type { Tensor } from "./tensor.js";
import { Dtype } from "./v1.js";

/** A key as a table gives it back. */
export type StoredKey = string | bigint;

/** Rows of a table, all from one snapshot, with a tensor for each column. */
export class Rows<K extends StoredKey = StoredKey> {
  /** Each row's key: a string, or a `bigint` for an i64. */
  readonly keys: readonly K[];
  /** The columns by name, beginning with "key". */
  readonly columns: ReadonlyMap<string, Tensor>;

  /** Takes the results that are named "TABLE/COLUMN". Only a table's name can have a "/". */
  constructor(results: Results) {
    const columns = new Map<string, Tensor>();
    for (const [name, tensor] of results.tensors) {
      if (name.includes("/")) columns.set(name.slice(name.lastIndexOf("/") + 1), tensor);
    }
    this.columns = columns;
    const keys = this.column("key");
    const dtype = keys.dtype === Dtype.STRING ? Dtype.STRING : Dtype.I64;
    this.keys = [...keys.elements(dtype)] as K[];
  }

  /** Returns a column, and throws if it was not asked for. */
  column(name: string): Tensor {
    const column = this.columns.get(name);
    if (column) return column;
    throw invalid(`the rows have no column ${JSON.stringify(name)}`, "COLUMN_NOT_FOUND");
  }
}

/** The rows that `get` found, in the order in which their keys were given. */
export class Lookup<K extends StoredKey = StoredKey> extends Rows<K> {
  /** For each key that was given, whether the table has it. */
  readonly found: readonly boolean[];

  constructor(results: Results) {
    super(results);
    this.found = Array.from(results.get("found").elements(Dtype.BOOL), Boolean);
  }
}

/**
 * The rows that `search` found, best first. A matrix of queries gives the scores and each column a
 * first axis for the queries, and `keys` then holds one query's keys after another.
 */
export class Hits<K extends StoredKey = StoredKey> extends Rows<K> {
  /** Each row's score. */
  readonly scores: Tensor;

  constructor(results: Results) {
    super(results);
    this.scores = results.get("score");
  }
}
