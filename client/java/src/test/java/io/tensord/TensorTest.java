package io.tensord;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import io.tensord.v1.Dtype;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

class TensorTest {
  @Test
  void elementsAreNeverConverted() {
    Tensor ints = Tensor.of(new int[] {1, 2}, 2);
    assertReason("DTYPE_UNSUPPORTED", ints::toFloatArray);
    assertReason("DTYPE_UNSUPPORTED", () -> ints.as(Dtype.DTYPE_F32));
    assertReason("DTYPE_UNSUPPORTED", () -> Tensor.of(new float[4], 4).as(Dtype.DTYPE_C64));
  }

  @Test
  void elementsMustFillTheShape() {
    assertReason("SIZE_MISMATCH", () -> Tensor.of(new float[2]));
    assertReason("INVALID_ARGUMENT", () -> Tensor.of(new float[0], -1, 0));
    assertReason("LIMIT_EXCEEDED", () -> Tensor.of(new byte[0], 1L << 32, 1L << 32));
  }

  static void assertReason(String reason, Executable action) {
    assertEquals(reason, assertThrows(TensordException.class, action).reason());
  }
}
