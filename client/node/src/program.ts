import { clone, create, type MessageInitShape } from "@bufbuild/protobuf";
import { invalid } from "./error.js";
import { TableSteps } from "./table-steps.js";
import * as v1 from "./v1.js";
import { entries, type Inputs, operand, type Value } from "./value.js";

type StepOp = NonNullable<MessageInitShape<typeof v1.StepSchema>["op"]>;

/** The name of an op, such as "matmul" or "topK". */
export type OpName = NonNullable<StepOp["case"]>;

/** The parameters of an op. */
export type Op<Name extends OpName> = Extract<StepOp, { case: Name }>["value"];

type Tuple<N extends number, Items extends v1.Operand[] = []> = number extends N
  ? v1.Operand[]
  : Items["length"] extends N
    ? Items
    : Tuple<N, [...Items, v1.Operand]>;

/**
 * Local names are unique in the process, so that the server refuses a value of another program and
 * never takes it for one of this program's.
 */
let locals = 0;

/**
 * A list of steps, and what to do with their results. It reads one snapshot of a session and
 * commits all of its writes or none. The server checks it; nothing is computed here.
 */
export class Program {
  readonly #body = create(v1.ProgramSchema);
  /** The steps, parameters and results so far. */
  readonly definition = create(v1.DefinitionSchema, { body: this.#body });
  /** What `require`, `define` and `deleteProgram` have asked for. */
  readonly request = {
    preconditions: [] as { name: string; version: bigint }[],
    define: [] as { name: string; definition: v1.Definition }[],
    deletePrograms: [] as string[],
  };
  /** If not empty, the program takes effect only once, however often it is executed. */
  requestId = "";

  /** A program as text. A name in it is one of `inputs`, or else a stored tensor. */
  static fromText(source: string, inputs: Inputs = {}): Program {
    const program = new Program();
    const body = program.#body;
    body.source = source;
    for (const [name, input] of entries(inputs)) {
      const { case: kind, value } = operand(input).source;
      // Assigning to "__proto__" would not add an entry.
      if (kind === "literal") body.inputs = { ...body.inputs, [name]: value };
      else if (kind === "scalar") body.scalars = { ...body.scalars, [name]: value };
      else if (kind === "stored") body.aliases = { ...body.aliases, [name]: value };
      else throw invalid(`the input ${JSON.stringify(name)} belongs to another program`);
    }
    return program;
  }

  /** Adds a step that has one result: `apply("matmul", {}, stored("docs"), query)`. */
  apply<Name extends OpName>(op: Name, parameters: Op<Name>, ...inputs: Value[]): v1.Operand {
    return this.applyN(1, op, parameters, ...inputs)[0];
  }

  /** Adds a step, and returns its first `count` results. */
  applyN<N extends number, Name extends OpName>(
    count: N,
    op: Name,
    parameters: Op<Name>,
    ...inputs: Value[]
  ): Tuple<N> {
    const outputs = Array.from({ length: count }, () => `%${++locals}`);
    const step = { op: { case: op, value: parameters } as StepOp, inputs: inputs.map(operand) };
    this.#body.steps.push(create(v1.StepSchema, { ...step, outputs }));
    return outputs.map(local) as Tuple<N>;
  }

  /** Returns what adds steps on a table to this program. */
  table(name: string): TableSteps {
    return new TableSteps(this, name, false);
  }

  /** Declares what a call must give, in a program for `Session.define`. */
  parameter(name: string): v1.Operand {
    this.definition.parameters.push(create(v1.DeclarationSchema, { name }));
    return local(name);
  }

  /** Has a value sent back, under this name in the results. */
  fetch(name: string, value: Value): void {
    this.#body.fetch.push(this.#localName(value));
    this.definition.results.push(create(v1.DeclarationSchema, { name }));
  }

  /** Keeps a value in the session, replacing any tensor of that name. */
  store(name: string, value: Value): void {
    this.#body.store.push(create(v1.StoreSchema, { name, local: this.#localName(value) }));
  }

  /** Removes a stored tensor, which must exist. */
  delete(name: string): void {
    this.#body.delete.push(name);
  }

  /** Keeps another program, as it is now, in the session, in the same commit as the stores. */
  define(name: string, program: Program): void {
    if (program.requestId || Object.values(program.request).flat().length > 0) {
      throw invalid("a stored program cannot have preconditions or an id, or change programs");
    }
    this.request.define.push({ name, definition: clone(v1.DefinitionSchema, program.definition) });
  }

  /** Removes a stored program, which must exist, in the same commit. */
  deleteProgram(name: string): void {
    this.request.deletePrograms.push(name);
  }

  /** Fails with VERSION_CONFLICT unless a stored tensor is at this version or, for 0n, absent. */
  require(name: string, version: bigint): void {
    this.request.preconditions.push({ name, version });
  }

  #localName(value: Value): string {
    const { source } = operand(value);
    return source.case === "local" ? source.value : this.#localName(this.apply("index", {}, value));
  }
}

function local(name: string): v1.Operand {
  return create(v1.OperandSchema, { source: { case: "local", value: name } });
}
