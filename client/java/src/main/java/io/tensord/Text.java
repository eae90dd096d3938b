package io.tensord;

import static io.tensord.TensordException.invalid;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.protobuf.ByteString;
import com.google.protobuf.CodedInputStream;
import com.google.protobuf.Message;
import com.google.protobuf.UnsafeByteOperations;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.stream.Stream;

/**
 * Strings as they travel. An element of a tensor is its length in 4 little-endian bytes and then
 * its UTF-8. Java and protobuf replace what they cannot encode or decode; this class refuses it.
 */
final class Text {
  private Text() {}

  static ByteString encode(String[] strings) {
    List<byte[]> texts = Stream.of(strings).map(Text::utf8).toList();
    long size = texts.stream().mapToLong(text -> (long) Integer.BYTES + text.length).sum();
    ByteBuffer bytes = ByteBuffer.allocate(Tensor.checkSize(size)).order(ByteOrder.LITTLE_ENDIAN);
    texts.forEach(text -> bytes.putInt(text.length).put(text));
    return UnsafeByteOperations.unsafeWrap(bytes.array());
  }

  /** Returns the strings of bytes that {@link #holds} has passed. */
  static String[] decode(ByteString data, int count) {
    ByteBuffer bytes = data.asReadOnlyByteBuffer().order(ByteOrder.LITTLE_ENDIAN);
    String[] strings = new String[count];
    for (int i = 0; i < count; i++) {
      byte[] text = new byte[bytes.getInt()];
      bytes.get(text);
      if (!UnsafeByteOperations.unsafeWrap(text).isValidUtf8()) {
        throw invalid("INVALID_UTF8", "string " + i + " is not valid UTF-8");
      }
      strings[i] = new String(text, UTF_8);
    }
    return strings;
  }

  /** Returns whether the bytes are exactly this many strings. */
  static boolean holds(ByteString data, int count) {
    CodedInputStream in = data.newCodedInput();
    try {
      for (int i = 0; i < count; i++) {
        in.skipRawBytes(in.readFixed32());
      }
      return in.isAtEnd();
    } catch (IOException cutShort) {
      return false;
    }
  }

  /** Throws if a request, or a field of one, has a name or other text with a lone surrogate. */
  static void check(Object field) {
    if (field instanceof String text) {
      utf8(text);
    } else if (field instanceof List<?> repeated) {
      repeated.forEach(Text::check);
    } else if (field instanceof Message message) {
      message.getAllFields().values().forEach(Text::check);
    }
  }

  private static byte[] utf8(String text) {
    byte[] bytes = text.getBytes(UTF_8);
    if (!new String(bytes, UTF_8).equals(text)) {
      throw invalid("INVALID_UTF8", "a string has a lone surrogate, which UTF-8 cannot hold");
    }
    return bytes;
  }
}
