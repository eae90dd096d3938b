import static io.tensord.Tensor.vector;
import static io.tensord.v1.Table.Metric.METRIC_COSINE;

import io.tensord.Client;
import io.tensord.Config;
import io.tensord.Filter;
import io.tensord.Hits;
import io.tensord.Search;
import io.tensord.Session;
import io.tensord.Table;
import io.tensord.Tensor;
import java.util.Locale;
import java.util.Map;

/** The example of a table. */
public final class Catalogue {
  private Catalogue() {}

  /** Loads products into a table, changes them, and searches with a filter. */
  public static void main(String[] arguments) {
    try (Client client = new Client(Config.fromEnvironment());
        Session session = client.open("shop")) {
      Table products = session.table("products");
      products.upsert(
          vector("mug-1", "mug-2", "mug-3", "lamp-1"),
          Map.of(
              "title", vector("Enamel mug", "Travel mug", "Espresso cup", "Desk lamp"),
              "brand", vector("acme", "acme", "crema", "lumo"),
              "price", vector(39.5, 14, 6, 24),
              "vec", Tensor.of(new float[] {1, 0, 0.9f, 0.1f, 0.8f, 0.2f, 0.6f, 0.8f}, 4, 2)));
      products.upsert(vector("mug-1"), Map.of("price", vector(7.5)));
      products.delete(vector("mug-2"));

      Filter wanted =
          Filter.of("price < most and isin(brand, brands)")
              .with("most", 30)
              .with("brands", vector("acme", "lumo"));
      Search search = new Search("vec", vector(1f, 0f)).metric(METRIC_COSINE).limit(5);
      print(products.search(search.where(wanted).columns("title", "price")));
    }
  }

  private static void print(Hits hits) {
    float[] scores = hits.scores().toFloatArray();
    String[] keys = hits.stringKeys();
    String[] titles = hits.column("title").toStringArray();
    double[] prices = hits.column("price").toDoubleArray();
    for (int i = 0; i < hits.size(); i++) {
      System.out.printf(
          Locale.ROOT, "%.2f %s: %s, %.2f%n", scores[i], keys[i], titles[i], prices[i]);
    }
  }
}
