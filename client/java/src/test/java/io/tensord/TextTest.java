package io.tensord;

import static io.tensord.TensorTest.assertReason;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.google.protobuf.ByteString;
import io.tensord.v1.Dtype;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class TextTest {
  @Test
  void stringIsItsLengthAndThenItsUtf8WithNulAndByteOrderMarkKept() {
    String[] strings = {"", "a\0", Character.toString(0xfeff) + "é", "😀?"};
    ByteString bytes = hex("00000000 02000000 6100 05000000 efbbbf c3a9 05000000 f09f9880 3f");
    assertEquals(bytes, Tensor.of(strings, 2, 2).toProto().getData());
    assertArrayEquals(strings, strings(4, bytes).toStringArray());
  }

  @Test
  void chunksMayCutLengthsAndCharacters() {
    String text = "é".repeat(300); // Short pieces would be joined by copying.
    ByteString bytes = Tensor.vector(text, text).toProto().getData();
    ByteString chunks =
        bytes.substring(0, 301).concat(bytes.substring(301, 606)).concat(bytes.substring(606));
    assertArrayEquals(new String[] {text, text}, strings(2, chunks).toStringArray());
  }

  @Test
  void invalidTextIsRefusedAndNeverReplaced() {
    char high = Character.MIN_HIGH_SURROGATE;
    char low = Character.MIN_LOW_SURROGATE;
    for (String text : List.of("" + high, "a" + low, "" + low + high)) {
      assertReason("INVALID_UTF8", () -> Tensor.vector("fine", text));
      Program filtered = new Program();
      filtered.table("t").count(Filter.of("title == '" + text + "'"));
      for (Program program : List.of(filtered, Program.fromText("1", Map.of(text, Value.of(1))))) {
        assertReason("INVALID_UTF8", () -> Text.check(program.toRequest().build()));
      }
    }
    for (String bytes : List.of("01000000 ff", "03000000 eda080", "02000000 c080")) {
      assertReason("INVALID_UTF8", strings(1, hex(bytes))::toStringArray);
    }
  }

  @Test
  void stringsMustFillTheShape() {
    assertReason("SIZE_MISMATCH", () -> Tensor.of(new String[] {"a", "b"}, 3));
    for (String bytes : List.of("", "0100", "02000000 61", "01000000 61 00", "ffffffff")) {
      assertReason("SIZE_MISMATCH", () -> strings(1, hex(bytes)));
    }
  }

  @Test
  void stringsAndNumbersAreNeverConverted() {
    assertReason("DTYPE_UNSUPPORTED", Tensor.vector("")::toIntArray);
    assertReason("DTYPE_UNSUPPORTED", Tensor.vector(0)::toStringArray);
    assertReason("DTYPE_UNSUPPORTED", () -> Tensor.of(new int[1]).as(Dtype.DTYPE_STRING));
  }

  private static Tensor strings(long count, ByteString bytes) {
    return new Tensor(Dtype.DTYPE_STRING, List.of(count), bytes);
  }

  private static ByteString hex(String digits) {
    return ByteString.fromHex(digits.replace(" ", ""));
  }
}
