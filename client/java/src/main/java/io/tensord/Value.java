package io.tensord;

import io.tensord.v1.Operand;
import io.tensord.v1.Scalar;

/**
 * An input of a step: a stored tensor, a small {@link Tensor}, a number, a string, or a parameter
 * or a step's result in the same program. A number is weak: beside a tensor it takes that tensor's
 * dtype.
 */
@FunctionalInterface
public interface Value {
  /** Returns the value as it travels. */
  Operand toOperand();

  /** Returns the tensor of this name in the session, as it is before the program's writes. */
  static Value stored(String name) {
    Operand operand = Operand.newBuilder().setStored(name).build();
    return () -> operand;
  }

  /** Returns a weak truth value. */
  static Value of(boolean truth) {
    return scalar(Scalar.newBuilder().setBoolValue(truth));
  }

  /** Returns a weak integer. */
  static Value of(long number) {
    return scalar(Scalar.newBuilder().setIntValue(number));
  }

  /** Returns a weak real number. */
  static Value of(double number) {
    return scalar(Scalar.newBuilder().setFloatValue(number));
  }

  /** Returns a tensor of rank 0 that holds the string. */
  static Value of(String text) {
    return Tensor.of(new String[] {text});
  }

  /** Returns a weak integer, reading the bits as unsigned. */
  static Value unsigned(long bits) {
    return scalar(Scalar.newBuilder().setUintValue(bits));
  }

  private static Value scalar(Scalar.Builder scalar) {
    Operand operand = Operand.newBuilder().setScalar(scalar).build();
    return () -> operand;
  }
}
