package io.tensord;

import static io.tensord.TensordException.invalid;

import io.tensord.v1.Declaration;
import io.tensord.v1.Definition;
import io.tensord.v1.ExecuteRequest;
import io.tensord.v1.Index;
import io.tensord.v1.Operand;
import io.tensord.v1.Step;
import io.tensord.v1.Subscript;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;

/**
 * A list of steps, and what to do with their results. It reads one snapshot of a session and
 * commits all of its writes or none. The server checks it; nothing is computed here.
 *
 * <p>One thread builds it. After that, any number may execute it at once.
 */
public final class Program {
  // Local names are unique in the process, so that the server refuses a value of another program
  // and never takes it for one of this program's.
  private static final AtomicLong LOCALS = new AtomicLong();

  private final io.tensord.v1.Program.Builder body = io.tensord.v1.Program.newBuilder();
  private final Definition.Builder signature = Definition.newBuilder();
  private final ExecuteRequest.Builder request = ExecuteRequest.newBuilder();

  /** Starts an empty program. */
  public Program() {}

  /**
   * Returns the program that {@link Session#eval} would run, so that it can be given preconditions
   * or a request id. It takes no further steps.
   */
  public static Program fromText(String source, Map<String, ? extends Value> inputs) {
    Program program = new Program();
    var body = program.body.setSource(source);
    for (String name : inputs.keySet()) {
      Operand given = inputs.get(name).toOperand();
      switch (given.getSourceCase()) {
        case LITERAL -> body.putInputs(name, given.getLiteral());
        case SCALAR -> body.putScalars(name, given.getScalar());
        case STORED -> body.putAliases(name, given.getStored());
        default -> throw invalid("the input '" + name + "' belongs to another Program");
      }
    }
    return program;
  }

  /** Returns a constant for an op's parameter, such as the k of TopK. */
  public static io.tensord.v1.Integer integer(long value) {
    return io.tensord.v1.Integer.newBuilder().setValue(value).build();
  }

  /** Returns the subscript that selects one position of an axis. */
  public static Subscript at(long position) {
    return Subscript.newBuilder().setAt(integer(position)).build();
  }

  /**
   * Adds a step that has one result. {@code op} sets the op and nothing else, as {@code
   * Step.newBuilder().setMatmul(Matmul.newBuilder())} does.
   */
  public Value apply(Step.Builder op, Value... inputs) {
    return apply(1, op, inputs).get(0);
  }

  /** Adds a step, and returns its first {@code count} results. */
  public List<Value> apply(int count, Step.Builder op, Value... inputs) {
    List<String> outputs =
        Stream.generate(() -> "%" + LOCALS.incrementAndGet()).limit(count).toList();
    body.addSteps(
        op.clone()
            .addAllInputs(Stream.of(inputs).map(Value::toOperand).toList())
            .addAllOutputs(outputs));
    return outputs.stream().map(Program::local).toList();
  }

  /** Returns what adds steps on a table to this program. */
  public TableSteps table(String name) {
    return new TableSteps(this, name, false);
  }

  /** Declares what a call must give, in a program for {@link Session#define}. */
  public Value parameter(String name) {
    signature.addParameters(Declaration.newBuilder().setName(name));
    return local(name);
  }

  /** Has a value sent back, under this name in the {@link Results}. */
  public Program fetch(String name, Value value) {
    body.addFetch(localName(value));
    signature.addResults(Declaration.newBuilder().setName(name));
    return this;
  }

  /** Keeps a value in the session, replacing any tensor of that name. */
  public Program store(String name, Value value) {
    body.addStoreBuilder().setName(name).setLocal(localName(value));
    return this;
  }

  /** Removes a stored tensor, which must exist. */
  public Program delete(String name) {
    body.addDelete(name);
    return this;
  }

  /** Keeps another program, as it is now, in the session, in the same commit as the stores. */
  public Program define(String name, Program program) {
    Definition definition = program.toDefinition();
    request.addDefineBuilder().setName(name).setDefinition(definition);
    return this;
  }

  /** Removes a stored program, which must exist, in the same commit. */
  public Program deleteProgram(String name) {
    request.addDeletePrograms(name);
    return this;
  }

  /** Fails with VERSION_CONFLICT unless a stored tensor is at this version or, for 0, absent. */
  public Program require(String name, long version) {
    request.addPreconditionsBuilder().setName(name).setVersion(version);
    return this;
  }

  /** Makes the caller's own retries take effect only once. */
  public Program requestId(String id) {
    request.setRequestId(id);
    return this;
  }

  // Even reading a builder changes it, hence the locks.
  synchronized ExecuteRequest.Builder toRequest() {
    return request.clone().setProgram(body);
  }

  synchronized List<Declaration> results() {
    return signature.build().getResultsList();
  }

  synchronized Definition toDefinition() {
    if (!request.build().equals(ExecuteRequest.getDefaultInstance())) {
      throw invalid(
          "a stored program cannot have preconditions or a request id, or change programs");
    }
    return signature.clone().setBody(body).build();
  }

  private String localName(Value value) {
    Operand operand = value.toOperand();
    return operand.hasLocal()
        ? operand.getLocal()
        : localName(apply(Step.newBuilder().setIndex(Index.getDefaultInstance()), value));
  }

  private static Value local(String name) {
    Operand operand = Operand.newBuilder().setLocal(name).build();
    return () -> operand;
  }
}
