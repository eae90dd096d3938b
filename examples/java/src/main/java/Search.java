import io.tensord.Client;
import io.tensord.Config;
import io.tensord.Program;
import io.tensord.Session;
import io.tensord.Tensor;
import io.tensord.Value;
import io.tensord.v1.Matmul;
import io.tensord.v1.Step;
import io.tensord.v1.TopK;
import io.tensord.v1.Write;

/** The example that every client has. */
public final class Search {
  private static final Value DOCS = Value.stored("docs");

  private Search() {}

  /** Stores a matrix, searches it, updates a row and searches again. */
  public static void main(String[] arguments) {
    try (Client client = new Client(Config.fromEnvironment());
        Session session = client.open("")) {
      session.upload("docs", Tensor.of(new float[] {1, 0, 0, 1, 0.6f, 0.8f}, 3, 2));
      printBestRows(session, new float[] {0, 1});

      Program update = new Program();
      var write = Step.newBuilder().setWrite(Write.newBuilder().addSubscripts(Program.at(0)));
      update.store("docs", update.apply(write, DOCS, Tensor.of(new float[] {0, 2}, 2)));
      session.execute(update);
      printBestRows(session, new float[] {0, 1});
    }
  }

  private static void printBestRows(Session session, float[] query) {
    Program search = new Program();
    var matmul = Step.newBuilder().setMatmul(Matmul.newBuilder());
    var topTwo = Step.newBuilder().setTopK(TopK.newBuilder().setK(Program.integer(2)));
    Value scores = search.apply(matmul, DOCS, Tensor.of(query, 2));
    search.fetch("rows", search.apply(2, topTwo, scores).get(1));
    long[] rows = session.execute(search).get("rows").toLongArray();
    System.out.println("best rows: " + rows[0] + ", " + rows[1]);
  }
}
