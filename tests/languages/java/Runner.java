import static java.nio.charset.StandardCharsets.UTF_8;

import io.grpc.Metadata;
import io.grpc.stub.MetadataUtils;
import io.tensord.Client;
import io.tensord.Config;
import io.tensord.Filter;
import io.tensord.Half;
import io.tensord.Hits;
import io.tensord.Lookup;
import io.tensord.Program;
import io.tensord.Results;
import io.tensord.Rows;
import io.tensord.Scan;
import io.tensord.Search;
import io.tensord.Session;
import io.tensord.Table;
import io.tensord.Tensor;
import io.tensord.TensordException;
import io.tensord.Value;
import io.tensord.v1.DeleteSessionRequest;
import io.tensord.v1.Dtype;
import io.tensord.v1.Elementwise;
import io.tensord.v1.Elementwise.Function;
import io.tensord.v1.OpenSessionRequest;
import io.tensord.v1.Step;
import io.tensord.v1.Table.Metric;
import io.tensord.v1.TensorInfo;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Array;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.stream.Stream;

/** Serves the commands of ../runner.py with the Java client. */
final class Runner {
  private Session session;

  public static void main(String[] arguments) throws IOException {
    // Has the tests' hosts file pass for DNS: the JVM reads this once, at its first look-up.
    InetAddress.getByName("127.0.0.1");
    System.clearProperty("jdk.net.hosts.file");
    Runner runner = new Runner();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    PrintStream out = new PrintStream(System.out, true, UTF_8);
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      try {
        out.println("ok\t" + runner.run(line.split("\t", -1)));
      } catch (TensordException e) {
        String message = e.getMessage().replace('\n', ' ');
        if (e.metadata().containsKey("line")) {
          message += " at " + e.metadata().get("line") + ":" + e.metadata().get("column");
        }
        out.println("error\t" + e.code().value() + "\t" + e.reason() + "\t" + message);
      }
    }
  }

  private Object run(String[] words) throws IOException {
    Program program = new Program();
    String name = words.length > 1 ? words[1] : "";
    switch (words[0]) {
      case "open" -> {
        var request = OpenSessionRequest.newBuilder().setName(name).setInMemory(words.length > 2);
        session = newClient().open(request.build());
      }
      case "drop" -> {
        try (Client client = newClient()) {
          var request = DeleteSessionRequest.newBuilder().setName(name).build();
          client.invoke(stub -> stub.deleteSession(request));
        }
      }
      case "close" -> session.close();
      case "upload" -> {
        return session.upload(name, (Tensor) operand(words[2])).getVersion();
      }
      case "append" -> {
        return session.append(name, (Tensor) operand(words[2])).getVersion();
      }
      case "delete" -> session.delete(name);
      case "list" -> {
        return String.join(" ", session.list(name).stream().map(TensorInfo::getName).toList());
      }
      case "download" -> save(session.download(name));
      case "numbers" -> {
        return numbers(session.download(name));
      }
      case "version" -> {
        return session.info(name).getVersion();
      }
      case "wait" -> {
        Duration timeout = Duration.parse("PT" + words[3] + "S");
        return session.await(name, Long.parseLong(words[2]), timeout).getVersion();
      }
      case "fetch" -> save(session.execute(program.fetch("y", operand(name))).get("y"));
      case "compute" -> {
        Function function = Function.valueOf("FUNCTION_" + name.toUpperCase(Locale.ROOT));
        program.fetch("y", elementwise(program, function, operand(words[2]), operand(words[3])));
        save(session.execute(program).get("y"));
      }
      case "rename" -> {
        program.store(words[2], Value.stored(name)).delete(name).require(words[2], 0);
        session.execute(program);
      }
      case "increment" -> {
        Value sum = elementwise(program, Function.FUNCTION_ADD, Value.stored(name), Value.of(1));
        program.store(name, sum).requestId(words[3]);
        Executor threads = task -> new Thread(task).start();
        CompletableFuture<Results> fetched = null;
        if (words.length > 4) {
          Program large = new Program().fetch("y", operand(words[4]));
          fetched = CompletableFuture.supplyAsync(() -> session.execute(large), threads);
        }
        Stream.generate(() -> CompletableFuture.runAsync(() -> session.execute(program), threads))
            .limit(Long.parseLong(words[2]))
            .toList()
            .forEach(CompletableFuture::join);
        if (fetched != null) {
          save(fetched.join().get("y"));
        }
      }
      case "eval" -> {
        Results results = session.eval(name, named(words, 2));
        if (!results.values().isEmpty()) {
          save(results.get(results.values().size() - 1));
        }
        return String.join("|", results.names());
      }
      case "define" -> {
        if (words.length > 2) {
          session.define(name, words[2], words[3]);
        } else {
          session.define(name, scale());
        }
      }
      case "deploy" -> {
        program.define(name, scale()).deleteProgram(words[2]).store("factor", operand(words[3]));
        session.execute(program);
      }
      case "called" -> {
        return session.call(name, Map.of("x", operand(words[2]))).called().get(name);
      }
      case "call" -> save(session.call(name, Map.of("x", operand(words[2]))).get("y"));
      case "table" -> {
        return runTable(name, words[2], Arrays.copyOfRange(words, 3, words.length));
      }
      default -> throw new IllegalArgumentException(words[0]);
    }
    return "";
  }

  private Object runTable(String name, String command, String[] words) throws IOException {
    Table table = session.table(name);
    switch (command) {
      case "upsert" -> {
        return table.upsert(operand(words[0]), named(words, 1));
      }
      case "delete" -> {
        return table.delete(operand(words[0]));
      }
      case "delete_where" -> {
        return table.delete(filter(words, 0));
      }
      case "count" -> {
        return words[0].isEmpty() ? table.count() : table.count(filter(words, 0));
      }
      case "get" -> {
        Value keys = operand(words[0]);
        List<String> columns = List.of(columns(words[1]));
        saveRows(columns.isEmpty() ? table.get(keys) : table.get(keys, columns), 0);
      }
      case "scan" -> {
        Scan scan = scan(words, 1);
        saveRows(table.scan(words[0].isEmpty() ? scan : scan.after(operand(words[0]))), 0);
      }
      case "pages" -> {
        int page = 0;
        for (Rows rows : table.pages(scan(words, 0))) {
          saveRows(rows, page++);
        }
      }
      case "search" -> {
        Search search =
            new Search(words[0], operand(words[1]))
                .limit(Long.parseLong(words[2]))
                .metric(Metric.valueOf("METRIC_" + words[3].toUpperCase(Locale.ROOT)))
                .columns(columns(words[4]))
                .where(filter(words, 5));
        saveRows(table.search(search), 0);
      }
      case "set_column" -> table.setColumn(words[0], operand(words[1]));
      case "fill_column" -> table.fillColumn(words[0], operand(words[1]));
      case "drop_column" -> table.dropColumn(words[0]);
      case "drop" -> table.drop();
      case "replace" -> {
        Program program = new Program();
        Value value = operand(words[2]);
        program.table(name).upsert(operand(words[0]), Map.of(words[1], value));
        program.table(name).delete(operand(words[3]));
        session.execute(program.store(words[4], value).require(words[4], 0));
      }
      default -> throw new IllegalArgumentException(command);
    }
    return "";
  }

  /** Reads LIMIT COLUMNS FILTER. */
  private static Scan scan(String[] words, int start) throws IOException {
    Scan scan = new Scan().limit(Long.parseLong(words[start])).where(filter(words, start + 2));
    return words[start + 1].isEmpty() ? scan : scan.columns(columns(words[start + 1]));
  }

  private static String[] columns(String list) {
    return list.isEmpty() ? new String[0] : list.split(",");
  }

  private static Filter filter(String[] words, int start) throws IOException {
    Filter filter = Filter.of(words[start]);
    for (var parameter : named(words, start + 1).entrySet()) {
      filter = filter.with(parameter.getKey(), parameter.getValue());
    }
    return filter;
  }

  /** Reads pairs of a name and a value. */
  private static Map<String, Value> named(String[] words, int start) throws IOException {
    Map<String, Value> values = new LinkedHashMap<>();
    for (int i = start; i < words.length; i += 2) {
      values.put(words[i], operand(words[i + 1]));
    }
    return values;
  }

  private static Client newClient() {
    Metadata mark = new Metadata();
    mark.put(Metadata.Key.of("x-runner", Metadata.ASCII_STRING_MARSHALLER), "yes");
    var interceptor = MetadataUtils.newAttachHeadersInterceptor(mark);
    return new Client(Config.fromEnvironment().customizeChannel(b -> b.intercept(interceptor)));
  }

  private static Value elementwise(Program program, Function function, Value... inputs) {
    var op = Elementwise.newBuilder().setFunction(function);
    return program.apply(Step.newBuilder().setElementwise(op), inputs);
  }

  private static Program scale() {
    Program program = new Program();
    Value x = program.parameter("x");
    Value y = elementwise(program, Function.FUNCTION_MULTIPLY, x, Value.stored("factor"));
    return program.fetch("y", y);
  }

  private static Value operand(String word) throws IOException {
    String[] parts = word.split(":", 2);
    return switch (parts[0]) {
      case "stored" -> Value.stored(parts[1]);
      case "string" -> Value.of(parts[1]);
      case "malformed" -> Value.of("a" + Character.MIN_HIGH_SURROGATE);
      case "bool" -> Value.of(Boolean.parseBoolean(parts[1]));
      case "int" -> Value.of(Long.parseLong(parts[1]));
      case "uint" -> Value.unsigned(Long.parseUnsignedLong(parts[1]));
      case "float" -> Value.of(Double.parseDouble(parts[1]));
      default -> {
        byte[] message = Files.readAllBytes(Path.of(parts[1]));
        yield rebuilt(Tensor.fromProto(io.tensord.v1.Tensor.parseFrom(message)));
      }
    };
  }

  private static void save(Tensor tensor) throws IOException {
    save(tensor, "result.pb");
  }

  private static void save(Tensor tensor, String file) throws IOException {
    Files.write(Path.of(file), rebuilt(tensor).toProto().toByteArray());
  }

  private static void saveRows(Rows rows, int page) throws IOException {
    Map<String, Tensor> parts = new LinkedHashMap<>(rows.columns());
    if (rows instanceof Lookup lookup) {
      parts.put("found", Tensor.of(lookup.found(), lookup.found().length));
    } else if (rows instanceof Hits hits) {
      parts.put("score", hits.scores());
    }
    for (var part : parts.entrySet()) {
      save(part.getValue(), "rows." + page + "." + part.getKey() + ".pb");
    }
  }

  /** Rebuilds a tensor from an array of its elements. */
  private static Tensor rebuilt(Tensor tensor) {
    long[] shape = tensor.shape();
    long[] pairs = Arrays.copyOf(shape, shape.length + 1);
    pairs[shape.length] = 2;
    Tensor plain =
        switch (tensor.dtype()) {
          case DTYPE_BOOL -> Tensor.of(tensor.toBooleanArray(), shape);
          case DTYPE_I8, DTYPE_U8 -> Tensor.of(tensor.toByteArray(), shape);
          case DTYPE_I32, DTYPE_U32 -> Tensor.of(tensor.toIntArray(), shape);
          case DTYPE_I64, DTYPE_U64 -> Tensor.of(tensor.toLongArray(), shape);
          case DTYPE_F32 -> Tensor.of(tensor.toFloatArray(), shape);
          case DTYPE_F64 -> Tensor.of(tensor.toDoubleArray(), shape);
          case DTYPE_C64 -> Tensor.of(tensor.toFloatArray(), pairs);
          case DTYPE_C128 -> Tensor.of(tensor.toDoubleArray(), pairs);
          case DTYPE_STRING -> Tensor.of(tensor.toStringArray(), shape);
          default -> Tensor.of(tensor.toShortArray(), shape);
        };
    return plain.as(tensor.dtype());
  }

  private static String numbers(Tensor tensor) {
    Object array =
        switch (tensor.dtype()) {
          case DTYPE_BOOL -> tensor.toBooleanArray();
          case DTYPE_I8, DTYPE_U8 -> tensor.toByteArray();
          case DTYPE_I32, DTYPE_U32 -> tensor.toIntArray();
          case DTYPE_I64, DTYPE_U64 -> tensor.toLongArray();
          case DTYPE_F32, DTYPE_C64 -> tensor.toFloatArray();
          case DTYPE_F64, DTYPE_C128 -> tensor.toDoubleArray();
          default -> tensor.toShortArray();
        };
    StringJoiner numbers = new StringJoiner(" ");
    for (int i = 0; i < Array.getLength(array); i++) {
      numbers.add(number(tensor.dtype(), Array.get(array, i)).toString());
    }
    return numbers.toString();
  }

  private static Object number(Dtype dtype, Object entry) {
    return switch (dtype) {
      case DTYPE_U8 -> Byte.toUnsignedInt((Byte) entry);
      case DTYPE_U16 -> Short.toUnsignedInt((Short) entry);
      case DTYPE_U32 -> Integer.toUnsignedString((Integer) entry);
      case DTYPE_U64 -> Long.toUnsignedString((Long) entry);
      case DTYPE_F16 -> (double) Half.F16.fromBits((Short) entry);
      case DTYPE_BF16 -> (double) Half.BF16.fromBits((Short) entry);
      case DTYPE_F32, DTYPE_C64 -> ((Float) entry).doubleValue();
      default -> entry;
    };
  }
}
