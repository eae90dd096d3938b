import io.tensord.Client;
import io.tensord.Config;
import io.tensord.Session;
import io.tensord.Tensor;
import java.util.Map;

/** The example that every client has. */
public final class Search {
  private Search() {}

  /** Stores a matrix, searches it, updates a row and searches again. */
  public static void main(String[] arguments) {
    try (Client client = new Client(Config.fromEnvironment());
        Session session = client.open("")) {
      session.upload("docs", Tensor.of(new float[] {1, 0, 0, 1, 0.6f, 0.8f}, 3, 2));
      printBestRows(session, new float[] {0, 1});
      session.eval("docs[0] = [0, 2]", Map.of());
      printBestRows(session, new float[] {0, 1});
    }
  }

  private static void printBestRows(Session session, float[] query) {
    var inputs = Map.of("q", Tensor.of(query, 2));
    long[] rows = session.eval("top_k(docs @ q, 2).indices", inputs).get(0).toLongArray();
    System.out.println("best rows: " + rows[0] + ", " + rows[1]);
  }
}
