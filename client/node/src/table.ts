import { Program } from "./program.js";
import type { Results } from "./results.js";
import type { CallOptions } from "./retry.js";
import { Hits, Lookup, Rows, type StoredKey } from "./rows.js";
import {
  type Filter,
  type Keys,
  PAGE_ROWS,
  type Scan,
  type Search,
  TableSteps,
} from "./table-steps.js";
import { Dtype } from "./v1.js";
import type { Inputs, Value } from "./value.js";

type Executor = { execute(program: Program, options?: CallOptions): Promise<Results> };

/**
 * Rows that are found by key, in a session. Each column is the stored tensor "TABLE/COLUMN". `K` is
 * the type of the keys that come back: `string` or `bigint`.
 *
 * Each call reads one snapshot and makes at most one commit, whatever the size of its values. A
 * table that does not exist has no rows.
 */
export class Table<K extends StoredKey = StoredKey> {
  readonly #session: Executor;
  readonly #name: string;

  constructor(session: Executor, name: string) {
    this.#session = session;
    this.#name = name;
  }

  /**
   * Writes a row for each key, and returns the number of rows that are new. Each value has a row
   * for each key, or is one number or string for all. The last of a repeated key wins, and columns
   * may be left out if no key is new. The first upsert creates the table, and fixes its columns'
   * dtypes and shapes. With an empty array for `keys`, it does nothing.
   */
  upsert(keys: Keys, columns?: Inputs, options?: CallOptions): Promise<number> {
    return this.#number(options, (steps) => steps.upsert(keys, columns));
  }

  /** Removes the rows that have these keys, and returns their number. */
  delete(keys: Keys, options?: CallOptions): Promise<number> {
    return this.#number(options, (steps) => steps.delete(keys));
  }

  /** Removes the rows that pass a filter, which may not be empty, and returns their number. */
  deleteWhere(where: string, parameters?: Inputs, options?: CallOptions): Promise<number> {
    return this.#number(options, (steps) => steps.deleteWhere(where, parameters));
  }

  /** Returns the rows that have these keys, by default with every column. */
  async get(keys: Keys, options?: Pick<Scan, "columns"> & CallOptions): Promise<Lookup<K>> {
    return new Lookup(await this.#run(options, (steps) => steps.get(keys, options)));
  }

  /** Returns the number of rows, or of those that pass a filter. */
  count(options?: Filter & CallOptions): Promise<number> {
    return this.#number(options, (steps) => steps.count(options));
  }

  /** Returns one page of rows. A page that is shorter than its limit is the last. */
  async scan(options?: Scan & CallOptions): Promise<Rows<K>> {
    return new Rows(await this.#run(options, (steps) => steps.scan(options)));
  }

  /**
   * Yields that page and all that follow it, none of them empty. Each is read when the loop comes
   * to it, from a snapshot of its own and with all of `timeoutMs`. A row that is in the table
   * throughout appears once.
   */
  async *pages(options: Scan & CallOptions = {}): AsyncGenerator<Rows<K>, void> {
    let { after, limit = PAGE_ROWS } = options;
    for (let more = true; more; ) {
      const page = await this.scan({ ...options, after });
      after = page.keys.at(-1);
      if (after === undefined) return;
      more = page.keys.length >= limit;
      yield page;
    }
  }

  /**
   * Returns the rows whose vectors in `column` best match a query, exactly; fewer than `k` if fewer
   * pass the filter. `query` is a vector, or a matrix with a query in each row.
   */
  async search(column: string, query: Value, options?: Search & CallOptions): Promise<Hits<K>> {
    return new Hits(await this.#run(options, (steps) => steps.search(column, query, options)));
  }

  /**
   * Adds a column, or replaces it. `values` has a row for each of the table's, in the order of the
   * stored tensor "TABLE/key", or is one number or string for all.
   */
  async setColumn(column: string, values: Value, options?: CallOptions): Promise<void> {
    await this.#run(options, (steps) => steps.setColumn(column, values));
  }

  /** Adds a column, or replaces it, with the same value of any shape in every row. */
  async fillColumn(column: string, row: Value, options?: CallOptions): Promise<void> {
    await this.#run(options, (steps) => steps.fillColumn(column, row));
  }

  /** Removes a column. */
  async dropColumn(column: string, options?: CallOptions): Promise<void> {
    await this.#run(options, (steps) => steps.dropColumn(column));
  }

  /** Removes the table, if it exists. */
  async drop(options?: CallOptions): Promise<void> {
    await this.#run(options, (steps) => steps.drop());
  }

  #run(options: CallOptions | undefined, step: (steps: TableSteps) => void): Promise<Results> {
    const program = new Program();
    step(new TableSteps(program, this.#name, true));
    return this.#session.execute(program, options);
  }

  async #number(options: CallOptions | undefined, step: (steps: TableSteps) => void) {
    const results = await this.#run(options, step);
    return Number(results.get(0).elements(Dtype.I64)[0]);
  }
}
