package io.tensord;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;

class ConfigTest {
  @Test
  void onlyThisMachineIsLocal() throws IOException {
    for (String line : Files.readAllLines(Path.of("../../tests/languages/local.txt"))) {
      String[] row = line.split(" +");
      if (!row[0].equals("#")) {
        assertEquals(row[0].equals("yes"), Config.isLocal(row[1]), line);
      }
    }
  }
}
