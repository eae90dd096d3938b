package io.tensord;

import static io.tensord.TensordException.invalid;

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
 * row-major order. No shape means a single element. Two tensors are equal if their bits are.
 *
 * <p>A dtype that Java lacks shares the arrays of one that it has, and nothing is converted: {@code
 * Tensor.of(bits, 3, 2).as(Dtype.DTYPE_F16)}. A complex element takes two entries, the real part
 * first.
 */
public final class Tensor implements Value {
  private final Dtype dtype;
  private final List<Long> shape;
  private final ByteString data;

  /** Shares bytes, in the form in which they travel, that fill the shape. */
  Tensor(Dtype dtype, List<Long> shape, ByteString data) {
    this.dtype = dtype;
    this.shape = List.copyOf(shape);
    this.data = data;
    int least = byteCount(dtype, shape);
    if (dtype == Dtype.DTYPE_STRING ? !Text.holds(data, size()) : least != data.size()) {
      throw invalid("SIZE_MISMATCH", data.size() + " bytes do not make a tensor of " + this);
    }
  }

  /** Copies elements of bool. */
  public static Tensor of(boolean[] values, long... shape) {
    byte[] bytes = new byte[values.length];
    for (int i = 0; i < bytes.length; i++) {
      bytes[i] = (byte) (values[i] ? 1 : 0);
    }
    return fill(Dtype.DTYPE_BOOL, shape, values.length, b -> b.put(bytes));
  }

  /** Copies elements of i8. */
  public static Tensor of(byte[] values, long... shape) {
    return fill(Dtype.DTYPE_I8, shape, values.length, b -> b.put(values));
  }

  /** Copies elements of i16. */
  public static Tensor of(short[] values, long... shape) {
    return fill(Dtype.DTYPE_I16, shape, values.length, b -> b.asShortBuffer().put(values));
  }

  /** Copies elements of i32. */
  public static Tensor of(int[] values, long... shape) {
    return fill(Dtype.DTYPE_I32, shape, values.length, b -> b.asIntBuffer().put(values));
  }

  /** Copies elements of i64. */
  public static Tensor of(long[] values, long... shape) {
    return fill(Dtype.DTYPE_I64, shape, values.length, b -> b.asLongBuffer().put(values));
  }

  /** Copies elements of f32. */
  public static Tensor of(float[] values, long... shape) {
    return fill(Dtype.DTYPE_F32, shape, values.length, b -> b.asFloatBuffer().put(values));
  }

  /** Copies elements of f64. */
  public static Tensor of(double[] values, long... shape) {
    return fill(Dtype.DTYPE_F64, shape, values.length, b -> b.asDoubleBuffer().put(values));
  }

  /** Copies elements of string. One that has a lone surrogate fails with INVALID_UTF8. */
  public static Tensor of(String[] values, long... shape) {
    Dtype dtype = Dtype.DTYPE_STRING;
    return new Tensor(dtype, filledBy(values.length, dtype, shape), Text.encode(values));
  }

  /** Returns a vector of string. */
  public static Tensor vector(String... values) {
    return of(values, values.length);
  }

  /** Returns a vector of i64. */
  public static Tensor vector(long... values) {
    return of(values, values.length);
  }

  /** Returns a vector of f32. */
  public static Tensor vector(float... values) {
    return of(values, values.length);
  }

  /** Returns a vector of f64. */
  public static Tensor vector(double... values) {
    return of(values, values.length);
  }

  /** Shares the bytes of a message. */
  public static Tensor fromProto(io.tensord.v1.Tensor message) {
    return new Tensor(message.getDtype(), message.getShapeList(), message.getData());
  }

  /**
   * Returns the same bits as another dtype of the same Java type. A complex dtype takes away the
   * last axis, whose extent must be 2.
   */
  public Tensor as(Dtype other) {
    int last = shape.size() - 1;
    int parts = sizeOf(other) / sizeOf(dtype);
    boolean paired = parts == 2 && last >= 0 && shape.get(last) == 2;
    if (entryOf(other) != entryOf(dtype) || parts != 1 && !paired) {
      throw invalid("DTYPE_UNSUPPORTED", "a tensor of " + this + " cannot be read as " + other);
    }
    return new Tensor(other, paired ? shape.subList(0, last) : shape, data);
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

  /** Copies out the elements of string. */
  public String[] toStringArray() {
    requireEntries(String.class);
    return Text.decode(data, size());
  }

  /** Returns a message that shares the tensor's bytes. */
  public io.tensord.v1.Tensor toProto() {
    var message = io.tensord.v1.Tensor.newBuilder();
    return message.setDtype(dtype).addAllShape(shape).setData(data).build();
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

  /** Returns the number of elements. */
  int size() {
    return byteCount(dtype, shape) / sizeOf(dtype);
  }

  /** Returns a number of bytes, and throws if a tensor cannot hold so many. */
  static int checkSize(long bytes) {
    if (bytes >= Integer.MAX_VALUE) {
      throw invalid("LIMIT_EXCEEDED", "the tensor takes 2 GiB or more: use slices");
    }
    return (int) bytes;
  }

  /** Returns the size of a tensor, without its strings' text. */
  private static int byteCount(Dtype dtype, List<Long> shape) {
    double count = shape.contains(0L) ? 0 : sizeOf(dtype);
    for (long extent : shape) {
      if (extent < 0) {
        throw invalid(shape + " has a negative extent");
      }
      count *= extent;
    }
    return checkSize((long) count);
  }

  private static List<Long> filledBy(int count, Dtype dtype, long[] extents) {
    List<Long> shape = LongStream.of(extents).boxed().toList();
    if (byteCount(dtype, shape) / sizeOf(dtype) != count) {
      throw invalid("SIZE_MISMATCH", count + " elements do not fill " + describe(dtype, shape));
    }
    return shape;
  }

  private static Tensor fill(Dtype dtype, long[] extents, int count, Consumer<ByteBuffer> put) {
    List<Long> shape = filledBy(count, dtype, extents);
    byte[] bytes = new byte[count * sizeOf(dtype)];
    put.accept(ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN));
    return new Tensor(dtype, shape, UnsafeByteOperations.unsafeWrap(bytes));
  }

  private ByteBuffer bytesOf(Class<?> entry) {
    requireEntries(entry);
    return data.asReadOnlyByteBuffer().order(ByteOrder.LITTLE_ENDIAN);
  }

  private void requireEntries(Class<?> entry) {
    if (entryOf(dtype) != entry) {
      String type = entry.getSimpleName();
      throw invalid("DTYPE_UNSUPPORTED", "a tensor of " + this + " has no elements of " + type);
    }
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
      case DTYPE_STRING -> String.class;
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
      case DTYPE_STRING -> 4; // Its length.
      default -> throw invalid("DTYPE_UNSUPPORTED", dtype + " is not a dtype");
    };
  }

  private static String describe(Dtype dtype, List<Long> shape) {
    return dtype.name().replace("DTYPE_", "").toLowerCase(Locale.ROOT) + shape;
  }
}
