import { invalid } from "./error.js";
import type { Op, Program } from "./program.js";
import { Table_Function as Do, type Operand, Table_Metric } from "./v1.js";
import { entries, type Inputs, int64, integer, operand, type Value } from "./value.js";

/** A key: a string or an i64. As a `number` it must be a safe integer. */
export type Key = string | bigint | number;

/** A vector of keys: an array of them, or a typed array or tensor of strings or integers. */
export type Keys = readonly Key[] | Exclude<Value, Key | boolean>;

/** Chooses rows: `{ where: "price < most", parameters: { most: 30 } }`. */
export interface Filter {
  /** An expression in which a name is a parameter, or else a column. By default all rows pass. */
  where?: string;
  /** They travel as values, and never become part of the text. An array suits `isin`. */
  parameters?: Inputs;
}

/** Asks for a page of rows, in the ascending order of their keys. */
export interface Scan extends Filter {
  /** The page begins after this key, which need not be in the table. */
  after?: Key | Operand;
  /** The most rows in a page. By default 1,000. */
  limit?: number;
  /** The columns to give beside the keys. By default all, but none in a Program. */
  columns?: readonly string[];
}

/** Says how to search. */
export interface Search extends Filter {
  /** The most rows for each query. By default 10. */
  k?: number;
  /** By default "dot". With "l2", the Euclidean distance, the smallest score is best. */
  metric?: keyof typeof METRICS;
  /** The columns to give beside the scores and the keys. By default none. */
  columns?: readonly string[];
}

export const PAGE_ROWS = 1000;

const METRICS = { dot: Table_Metric.DOT, cosine: Table_Metric.COSINE, l2: Table_Metric.L2 };

/** A step's results: at least one, or at least two. */
type One = [Operand, ...Operand[]];
type Two = [Operand, ...One];

/**
 * Adds work on one table to a Program, so that it shares that program's snapshot and commit. Each
 * step sees the changes of those before it. The methods are those of Table, but they return the
 * program's values, and give only the columns that are named.
 */
export class TableSteps {
  readonly #program: Program;
  readonly #name: string;
  /** Whether the server sends back every result, under names of its own. */
  readonly #fetch: boolean;

  constructor(program: Program, name: string, fetch: boolean) {
    this.#program = program;
    this.#name = name;
    this.#fetch = fetch;
  }

  /** Adds an upsert, and returns the number of rows that are new. */
  upsert(keys: Keys, columns: Inputs = {}): Operand {
    const given = entries(columns);
    const values = given.map(([, value]) => operand(value));
    // An empty array has no dtype, so an empty batch must not create the table, or meet its dtypes.
    if (Array.isArray(keys) && keys.length === 0 && !values.some(hasRows)) return this.delete([]);
    const op = { function: Do.UPSERT, columns: given.map(([name]) => name) };
    return this.#add(1, op, [keyVector(keys), ...values])[0];
  }

  /** Removes the rows that have these keys, and returns their number. */
  delete(keys: Keys): Operand {
    return this.#add(1, { function: Do.DELETE_ROWS }, [keyVector(keys)])[0];
  }

  /** Removes the rows that pass a filter, and returns their number. */
  deleteWhere(where: string, parameters?: Inputs): Operand {
    return this.#add(1, { function: Do.DELETE_ROWS }, [], { where, parameters })[0];
  }

  /** Returns which keys are found, those keys, and then each column. */
  get(keys: Keys, { columns }: Pick<Scan, "columns"> = {}): Two {
    const op = { function: Do.GET_ROWS, ...this.#giving(columns) };
    return this.#add(2 + op.columns.length, op, [keyVector(keys)]) as Two;
  }

  /** Returns the number of rows that pass a filter. */
  count(filter?: Filter): Operand {
    return this.#add(1, { function: Do.COUNT_ROWS }, [], filter)[0];
  }

  /** Returns one page's keys, and then each column. */
  scan(scan: Scan = {}): One {
    const { after, limit = PAGE_ROWS, columns } = scan;
    const op = { function: Do.SCAN_ROWS, limit: integer(limit), ...this.#giving(columns) };
    const inputs = after === undefined ? [] : [exact(after)];
    return this.#add(1 + op.columns.length, op, inputs, scan) as One;
  }

  /** Returns the best rows' scores, their keys, and then each column. */
  search(column: string, query: Value, search: Search = {}): Two {
    const { k, metric = "dot", columns = [] } = search;
    if (!Object.hasOwn(METRICS, metric)) {
      throw invalid(`the metric ${JSON.stringify(metric)} is not "dot", "cosine" or "l2"`);
    }
    const op = {
      function: Do.SEARCH,
      column,
      columns: [...columns],
      k: k === undefined ? undefined : integer(k),
      metric: METRICS[metric],
    };
    return this.#add(2 + columns.length, op, [query], search) as Two;
  }

  /** Adds a column, or replaces it. */
  setColumn(column: string, values: Value): void {
    this.#add(0, { function: Do.SET_COLUMN, column }, [values]);
  }

  /** Adds a column, or replaces it, with the same value in every row. */
  fillColumn(column: string, row: Value): void {
    this.#add(0, { function: Do.SET_COLUMN, column, fill: true }, [row]);
  }

  /** Removes a column. */
  dropColumn(column: string): void {
    this.#add(0, { function: Do.DROP_COLUMN, column }, []);
  }

  /** Removes the table, if it exists. */
  drop(): void {
    this.#add(0, { function: Do.DROP_TABLE }, []);
  }

  /** Only a step that fetches can give every column. */
  #giving(columns: readonly string[] | undefined) {
    return { columns: [...(columns ?? [])], allColumns: this.#fetch && !columns };
  }

  #add<N extends number>(results: N, op: Op<"table">, inputs: Value[], filter: Filter = {}) {
    const given = entries(filter.parameters ?? {});
    const own = { name: this.#name, fetch: this.#fetch, where: filter.where ?? "" };
    const whole = { ...op, ...own, parameters: given.map(([name]) => name) };
    const values = given.map(([, value]) => value);
    return this.#program.applyN(results, "table", whole, ...inputs, ...values);
  }
}

function hasRows({ source }: Operand): boolean {
  return source.case === "literal" && Boolean(source.value.shape[0]);
}

/** As a key, a `number` is an integer. */
function exact<T>(key: T | number): T | bigint {
  return typeof key === "number" ? int64(key) : key;
}

function keyVector(keys: Keys): Value {
  return (Array.isArray(keys) ? keys.map(exact) : keys) as Value;
}
