package io.tensord;

import com.google.protobuf.ByteString;
import com.google.protobuf.UnsafeByteOperations;
import io.tensord.v1.Dtype;
import io.tensord.v1.Operand;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.stream.LongStream;

/**
 * An immutable tensor in this process, of less than 2 GiB: a dtype, a shape, and elements in
 * row-major order. No shape means a single number. Two tensors are equal if their bits are.
 *
 * <p>A dtype that Java lacks shares the arrays of one that it has, and nothing is converted: {@code
 * Tensor.of(bits, 3, 2).as(Dtype.DTYPE_F16)}. A complex element takes two entries, the real part
 * first.
 */
public final class Tensor implements Value {
  private final Dtype dtype;
  private final List<Long> shape;
  private final ByteString data;

  private Tensor(Dtype dtype, List<Long> shape, ByteString data) {
    this.dtype = dtype;
    this.shape = List.copyOf(shape);
    this.data = data;
  }

  /** Copies elements of bool. */
  public static Tensor of(boolean[] elements, long... shape) {
    return fill(
        Dtype.DTYPE_BOOL,
        shape,
        elements.length,
        bytes -> {
          for (boolean element : elements) {
            bytes.put((byte) (element ? 1 : 0));
          }
        });
  }

  /** Copies elements of i8. */
  public static Tensor of(byte[] elements, long... shape) {
    return fill(Dtype.DTYPE_I8, shape, elements.length, bytes -> bytes.put(elements));
  }

  /** Copies elements of i16. */
  public static Tensor of(short[] elements, long... shape) {
    return fill(
        Dtype.DTYPE_I16, shape, elements.length, bytes -> bytes.asShortBuffer().put(elements));
  }

  /** Copies elements of i32. */
  public static Tensor of(int[] elements, long... shape) {
    return fill(
        Dtype.DTYPE_I32, shape, elements.length, bytes -> bytes.asIntBuffer().put(elements));
  }

  /** Copies elements of i64. */
  public static Tensor of(long[] elements, long... shape) {
    return fill(
        Dtype.DTYPE_I64, shape, elements.length, bytes -> bytes.asLongBuffer().put(elements));
  }

  /** Copies elements of f32. */
  public static Tensor of(float[] elements, long... shape) {
    return fill(
        Dtype.DTYPE_F32, shape, elements.length, bytes -> bytes.asFloatBuffer().put(elements));
  }

  /** Copies elements of f64. */
  public static Tensor of(double[] elements, long... shape) {
    return fill(
        Dtype.DTYPE_F64, shape, elements.length, bytes -> bytes.asDoubleBuffer().put(elements));
  }

  /** Shares little-endian bytes that fill the shape. */
  public static Tensor fromBytes(Dtype dtype, List<Long> shape, ByteString data) {
    if (byteCount(dtype, shape) != data.size()) {
      throw TensordException.invalid(
          "SIZE_MISMATCH",
          "%d bytes do not make a tensor of %s",
          data.size(),
          describe(dtype, shape));
    }
    return new Tensor(dtype, shape, data);
  }

  /** Shares the bytes of a message. */
  public static Tensor fromProto(io.tensord.v1.Tensor message) {
    return fromBytes(message.getDtype(), message.getShapeList(), message.getData());
  }

  /**
   * Returns the same bits as another dtype of the same Java type. A complex dtype takes away the
   * last axis, whose extent must be 2.
   */
  public Tensor as(Dtype other) {
    int last = shape.size() - 1;
    int parts = sizeOf(other) / sizeOf(dtype);
    if (entryOf(other) == entryOf(dtype) && parts == 1) {
      return new Tensor(other, shape, data);
    } else if (entryOf(other) == entryOf(dtype)
        && parts == 2
        && last >= 0
        && shape.get(last) == 2) {
      return new Tensor(other, shape.subList(0, last), data);
    }
    throw TensordException.invalid(
        "DTYPE_UNSUPPORTED", "a tensor of %s cannot be read as %s", this, other);
  }

  /** Returns the type of the elements. */
  public Dtype dtype() {
    return dtype;
  }

  /** Returns the extent of each axis. */
  public long[] shape() {
    return shape.stream().mapToLong(Long::longValue).toArray();
  }

  /** Copies out the elements of bool. */
  public boolean[] toBooleanArray() {
    ByteBuffer bytes = bytesOf(boolean.class);
    boolean[] elements = new boolean[data.size()];
    for (int i = 0; i < elements.length; i++) {
      elements[i] = bytes.get() != 0;
    }
    return elements;
  }

  /** Copies out the elements of i8 or u8. */
  public byte[] toByteArray() {
    byte[] elements = new byte[data.size()];
    bytesOf(byte.class).get(elements);
    return elements;
  }

  /** Copies out the elements of i16 or u16, or the bits of f16 or bf16. */
  public short[] toShortArray() {
    short[] elements = new short[data.size() / Short.BYTES];
    bytesOf(short.class).asShortBuffer().get(elements);
    return elements;
  }

  /** Copies out the elements of i32 or u32. */
  public int[] toIntArray() {
    int[] elements = new int[data.size() / Integer.BYTES];
    bytesOf(int.class).asIntBuffer().get(elements);
    return elements;
  }

  /** Copies out the elements of i64 or u64. */
  public long[] toLongArray() {
    long[] elements = new long[data.size() / Long.BYTES];
    bytesOf(long.class).asLongBuffer().get(elements);
    return elements;
  }

  /** Copies out the elements of f32, or the parts of c64. */
  public float[] toFloatArray() {
    float[] elements = new float[data.size() / Float.BYTES];
    bytesOf(float.class).asFloatBuffer().get(elements);
    return elements;
  }

  /** Copies out the elements of f64, or the parts of c128. */
  public double[] toDoubleArray() {
    double[] elements = new double[data.size() / Double.BYTES];
    bytesOf(double.class).asDoubleBuffer().get(elements);
    return elements;
  }

  /** Returns a message that shares the tensor's bytes. */
  public io.tensord.v1.Tensor toProto() {
    return io.tensord.v1.Tensor.newBuilder()
        .setDtype(dtype)
        .addAllShape(shape)
        .setData(data)
        .build();
  }

  @Override
  public Operand toOperand() {
    return Operand.newBuilder().setLiteral(toProto()).build();
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Tensor that && toProto().equals(that.toProto());
  }

  @Override
  public int hashCode() {
    return Objects.hash(dtype, shape, data);
  }

  /** Returns the dtype and the shape: "f32[2, 3]". */
  @Override
  public String toString() {
    return describe(dtype, shape);
  }

  /** Returns the size of a tensor, and throws if this class can hold no such tensor. */
  static int byteCount(Dtype dtype, List<Long> shape) {
    double count = shape.contains(0L) ? 0 : sizeOf(dtype);
    for (long extent : shape) {
      if (extent < 0) {
        throw TensordException.invalid("INVALID_ARGUMENT", "%s has a negative extent", shape);
      }
      count *= extent;
    }
    if (count >= Integer.MAX_VALUE) {
      throw TensordException.invalid(
          "LIMIT_EXCEEDED", "%s takes 2 GiB or more: use slices of it", describe(dtype, shape));
    }
    return (int) count;
  }

  private static Tensor fill(Dtype dtype, long[] extents, int count, Consumer<ByteBuffer> put) {
    List<Long> shape = LongStream.of(extents).boxed().toList();
    int size = byteCount(dtype, shape);
    if (size / sizeOf(dtype) != count) {
      throw TensordException.invalid(
          "SIZE_MISMATCH", "%d elements do not make a tensor of %s", count, describe(dtype, shape));
    }
    byte[] bytes = new byte[size];
    put.accept(ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN));
    return new Tensor(dtype, shape, UnsafeByteOperations.unsafeWrap(bytes));
  }

  private ByteBuffer bytesOf(Class<?> entry) {
    if (entryOf(dtype) != entry) {
      throw TensordException.invalid(
          "DTYPE_UNSUPPORTED", "a tensor of %s has no elements of type %s", this, entry);
    }
    return data.asReadOnlyByteBuffer().order(ByteOrder.LITTLE_ENDIAN);
  }

  private static Class<?> entryOf(Dtype dtype) {
    return switch (dtype) {
      case DTYPE_BOOL -> boolean.class;
      case DTYPE_I8, DTYPE_U8 -> byte.class;
      case DTYPE_I16, DTYPE_U16, DTYPE_F16, DTYPE_BF16 -> short.class;
      case DTYPE_I32, DTYPE_U32 -> int.class;
      case DTYPE_I64, DTYPE_U64 -> long.class;
      case DTYPE_F32, DTYPE_C64 -> float.class;
      case DTYPE_F64, DTYPE_C128 -> double.class;
      case DTYPE_UNSPECIFIED, UNRECOGNIZED -> void.class;
    };
  }

  private static int sizeOf(Dtype dtype) {
    return switch (dtype) {
      case DTYPE_BOOL, DTYPE_I8, DTYPE_U8 -> 1;
      case DTYPE_I16, DTYPE_U16, DTYPE_F16, DTYPE_BF16 -> 2;
      case DTYPE_I32, DTYPE_U32, DTYPE_F32 -> 4;
      case DTYPE_I64, DTYPE_U64, DTYPE_F64, DTYPE_C64 -> 8;
      case DTYPE_C128 -> 16;
      case DTYPE_UNSPECIFIED, UNRECOGNIZED ->
          throw TensordException.invalid("DTYPE_UNSUPPORTED", "%s is not a dtype", dtype);
    };
  }

  private static String describe(Dtype dtype, List<Long> shape) {
    return dtype.name().replace("DTYPE_", "").toLowerCase(Locale.ROOT) + shape;
  }
}
