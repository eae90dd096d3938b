package io.tensord;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.Test;

class HalfTest {
  @Test
  void roundsToNearestEven() {
    for (Half format : Half.values()) {
      for (short bits = 0; Float.isFinite(format.fromBits((short) (bits + 1))); bits++) {
        double low = format.fromBits(bits);
        double tie = (low + format.fromBits((short) (bits + 1))) / 2;
        assertEquals(bits, format.toBits(low));
        assertEquals(bits + Short.MIN_VALUE, format.toBits(-low));
        assertEquals(bits, format.toBits(Math.nextDown(tie)));
        assertEquals(bits + bits % 2, format.toBits(tie));
        assertEquals(bits + 1, format.toBits(Math.nextUp(tie)));
      }
    }
  }

  @Test
  void overflowsToInfinity() {
    assertEquals(0x7bff, Half.F16.toBits(65519));
    assertEquals(0x7c00, Half.F16.toBits(65520));
    assertEquals((short) 0xfc00, Half.F16.toBits(Double.NEGATIVE_INFINITY));
    assertEquals(0x7e00, Half.F16.toBits(Double.NaN));
    assertEquals(0x7f80, Half.BF16.toBits(1e300));
  }
}
