package io.tensord;

import static io.tensord.TensordException.invalid;

import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.TlsChannelCredentials;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.netty.channel.ChannelOption;
import io.grpc.stub.MetadataUtils;
import java.io.IOException;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** How to reach a server. Changes do not affect a {@link Client} that was made before. */
public final class Config {
  private static final Pattern HOST_AND_PORT =
      Pattern.compile("(?i)(?:[a-z0-9._-]+|\\[[0-9a-f:.]+\\])(:[0-9]+)");
  private static final Pattern LOCAL_HOST =
      Pattern.compile("(?i)localhost|127(\\.(25[0-5]|(2[0-4]|1[0-9]|[1-9])?[0-9])){3}");
  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
  // Where a name stands for many servers, new sessions spread over them.
  private static final Map<String, ?> ANY_ADDRESS =
      Map.of("pick_first", Map.of("shuffleAddressList", true));

  String address = "127.0.0.1:7070";
  Duration timeout;
  Duration retryWindow;
  private String token = "";
  private boolean allowPlaintextTokens;
  private Consumer<ManagedChannelBuilder<?>> customizer = builder -> {};
  private boolean tls;
  private Path tlsCa;
  private Path tlsCert;
  private Path tlsKey;

  /** Starts from plain text to 127.0.0.1:7070, whatever the environment says. */
  public Config() {}

  /**
   * Reads TENSORD_ADDRESS, TENSORD_TOKEN, TENSORD_TLS, TENSORD_TLS_CA, TENSORD_TLS_CERT,
   * TENSORD_TLS_KEY, TENSORD_RETRY_SECONDS and TENSORD_ALLOW_PLAINTEXT_TOKENS.
   */
  public static Config fromEnvironment() {
    Map<String, String> environment = System.getenv();
    Function<String, String> text = name -> environment.getOrDefault("TENSORD_" + name, "");
    Function<String, Path> file = text.andThen(path -> path.isEmpty() ? null : Path.of(path));
    Config config =
        new Config()
            .token(text.apply("TOKEN").strip())
            .tls(!text.apply("TLS").matches("(?i)|0|false"))
            .tlsCa(file.apply("TLS_CA"))
            .tlsCert(file.apply("TLS_CERT"))
            .tlsKey(file.apply("TLS_KEY"))
            .allowPlaintextTokens(text.apply("ALLOW_PLAINTEXT_TOKENS").matches("(?i)1|true"));
    String seconds = text.apply("RETRY_SECONDS");
    if (seconds.matches("[0-9]*\\.?[0-9]+")) {
      config.retryWindow(Duration.ofMillis((long) (Double.parseDouble(seconds) * 1000)));
    } else if (!seconds.isEmpty()) {
      throw invalid("TENSORD_RETRY_SECONDS must be a number that is not negative");
    }
    return text.apply("ADDRESS").isEmpty() ? config : config.address(text.apply("ADDRESS"));
  }

  /** Sets the server's "HOST:PORT" or "unix:PATH". */
  public Config address(String address) {
    this.address = Objects.requireNonNull(address);
    return this;
  }

  /** Sets what is sent with every call, unless it is empty. */
  public Config token(String token) {
    this.token = Objects.requireNonNull(token);
    return this;
  }

  /** Turns on TLS. So does any of the three files. */
  public Config tls(boolean tls) {
    this.tls = tls;
    return this;
  }

  /** Sets a PEM file of authorities to trust in place of the JVM's, or null for none. */
  public Config tlsCa(Path file) {
    tlsCa = file;
    return this;
  }

  /** Sets a PEM file that identifies this client, or null for none. */
  public Config tlsCert(Path file) {
    tlsCert = file;
    return this;
  }

  /** Sets the PEM file, in PKCS #8, of that certificate's key, or null for none. */
  public Config tlsKey(Path file) {
    tlsKey = file;
    return this;
  }

  /** Lets the token go to other machines without TLS, as behind a service mesh. */
  public Config allowPlaintextTokens(boolean allow) {
    allowPlaintextTokens = allow;
    return this;
  }

  /** Sets how long each call may take with its retries, or null, the default, for no limit. */
  public Config timeout(Duration timeout) {
    this.timeout = timeout;
    return this;
  }

  /**
   * Sets how long a call is retried after its first failure. Zero turns retries off. Null, the
   * default, is 2 minutes, or 30 seconds until a server has answered.
   */
  public Config retryWindow(Duration window) {
    retryWindow = window;
    return this;
  }

  /**
   * Adds a last step to the set-up of the channel, which is built anew after a lost connection. An
   * interceptor that it adds sees each attempt of each call.
   */
  public Config customizeChannel(Consumer<ManagedChannelBuilder<?>> step) {
    customizer = customizer.andThen(step);
    return this;
  }

  /** Checks the settings, and returns what makes a channel from them as they are now. */
  Supplier<ManagedChannel> connector() {
    if (!token.matches("[!-~]*")) {
      throw invalid("the token may hold only printable ASCII, without spaces");
    } else if (!address.startsWith("unix:") && !HOST_AND_PORT.matcher(address).matches()) {
      throw invalid("the address '" + address + "' is neither HOST:PORT nor unix:PATH");
    }
    Metadata headers = new Metadata();
    if (!token.isEmpty()) {
      headers.put(AUTHORIZATION, "Bearer " + token);
    }
    String server = address;
    ChannelCredentials credentials = credentials();
    Consumer<ManagedChannelBuilder<?>> addToken =
        builder -> builder.intercept(MetadataUtils.newAttachHeadersInterceptor(headers));
    var steps = addToken.andThen(customizer);
    return () -> connect(server, credentials, steps);
  }

  private static ManagedChannel connect(
      String address, ChannelCredentials credentials, Consumer<ManagedChannelBuilder<?>> steps) {
    boolean unix = address.startsWith("unix:");
    String target =
        unix ? "unix://" + Path.of(address.substring(5)).toUri().getRawPath() : anyCase(address);
    try {
      var builder =
          Grpc.newChannelBuilder(target, credentials)
              // TLS and the server see the name as it was given.
              .overrideAuthority(unix ? "localhost" : address)
              // A proxy could be on another machine, and would see the token.
              .proxyDetector(isLocal(address) ? destination -> null : null)
              .defaultServiceConfig(Map.of("loadBalancingConfig", List.of(ANY_ADDRESS)))
              // A server that has vanished must not hold a wait open for ever.
              .keepAliveTime(1, TimeUnit.MINUTES)
              .keepAliveTimeout(1, TimeUnit.MINUTES);
      if (builder instanceof NettyChannelBuilder netty) {
        // The address of a pod that is gone never refuses.
        netty.withOption(ChannelOption.CONNECT_TIMEOUT_MILLIS, 5000);
      }
      steps.accept(builder);
      return builder.build();
    } catch (RuntimeException e) {
      throw invalid("cannot connect to " + address + ": " + e.getMessage());
    }
  }

  private ChannelCredentials credentials() {
    if (!tls && tlsCa == null && tlsCert == null && tlsKey == null) {
      if (!token.isEmpty() && !isLocal(address) && !allowPlaintextTokens) {
        throw invalid(
            "the token would go to " + address + " in plain text; turn on TLS or, if the network"
                + " is encrypted in another way, set TENSORD_ALLOW_PLAINTEXT_TOKENS=1");
      }
      return InsecureChannelCredentials.create();
    }
    if ((tlsCert == null) != (tlsKey == null)) {
      throw invalid("a client certificate and its key go together");
    }
    TlsChannelCredentials.Builder builder = TlsChannelCredentials.newBuilder();
    try {
      if (tlsCa != null) {
        builder.trustManager(tlsCa.toFile());
      }
      if (tlsCert != null) {
        builder.keyManager(tlsCert.toFile(), tlsKey.toFile());
      }
    } catch (IOException e) {
      throw invalid("cannot set up TLS: " + e.getMessage());
    }
    return builder.build();
  }

  /** Returns whether an address is a Unix socket, localhost or a loopback address. */
  static boolean isLocal(String address) {
    Matcher parts = HOST_AND_PORT.matcher(address);
    if (address.startsWith("unix:") || !parts.matches()) {
      return address.startsWith("unix:");
    }
    String host = address.substring(0, parts.start(1));
    try {
      // Nothing is looked up for a literal in brackets.
      return LOCAL_HOST.matcher(host).matches()
          || host.startsWith("[") && InetAddress.getByName(host).isLoopbackAddress();
    } catch (UnknownHostException e) {
      return false;
    }
  }

  /**
   * Returns a name with each letter in a random case. DNS ignores case, but the JVM caches each
   * spelling apart, for 30 seconds that can be changed only for the whole process.
   */
  private static String anyCase(String name) {
    if (System.getProperty("jdk.net.hosts.file") != null) {
      return name; // That file replaces DNS, and is matched by case.
    }
    StringBuilder spelling = new StringBuilder();
    for (char c : name.toCharArray()) {
      boolean upper = ThreadLocalRandom.current().nextBoolean();
      spelling.append(upper ? Character.toUpperCase(c) : Character.toLowerCase(c));
    }
    return spelling.toString();
  }
}
