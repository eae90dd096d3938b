package io.tensord;

/** Converts between numbers and the bits of the 16-bit floating-point dtypes. */
public enum Half {
  /** IEEE 754 binary16. */
  F16(10, -14, 0x7c00),
  /** The upper half of a float. */
  BF16(7, -126, 0x7f80);

  private static final int SIGN_BIT = 0x8000;

  private final int fractionBits;
  private final int minExponent;
  private final int infinity;

  Half(int fractionBits, int minExponent, int infinity) {
    this.fractionBits = fractionBits;
    this.minExponent = minExponent;
    this.infinity = infinity;
  }

  /** Rounds to the nearest, with ties to even. */
  public short toBits(double x) {
    if (Double.isNaN(x)) {
      return (short) (infinity | 1 << (fractionBits - 1));
    }
    // The significand's leading bit, and any carry from rounding, add to the exponent field.
    int exponent = Math.max(Math.getExponent(x), minExponent);
    double significand = Math.rint(Math.scalb(Math.abs(x), fractionBits - exponent));
    int magnitude =
        (int) Math.min(((exponent - minExponent) << fractionBits) + significand, infinity);
    return (short) (Math.copySign(1, x) < 0 ? magnitude | SIGN_BIT : magnitude);
  }

  /** Returns the number exactly. */
  public float fromBits(short bits) {
    int magnitude = bits & (SIGN_BIT - 1);
    if (magnitude > infinity) {
      return Float.NaN;
    }
    int scale = Math.max((magnitude >> fractionBits) - 1, 0);
    float significand = magnitude - (scale << fractionBits);
    float x =
        magnitude == infinity
            ? Float.POSITIVE_INFINITY
            : Math.scalb(significand, minExponent + scale - fractionBits);
    return bits < 0 ? -x : x;
  }
}
