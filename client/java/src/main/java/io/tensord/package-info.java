/**
 * The client of tensord, a server that keeps named tensors in memory and computes on them there.
 *
 * <p>A {@link io.tensord.Client} opens a {@link io.tensord.Session}, which uploads and downloads a
 * {@link io.tensord.Tensor}, and runs text or a {@link io.tensord.Program} of steps. A {@link
 * io.tensord.Table} keeps rows by key, and searches them. Ops and every other message of the
 * protocol are the generated classes in {@code io.tensord.v1}.
 *
 * <p>Calls block, end when their thread is interrupted, and throw {@link
 * io.tensord.TensordException}. They ride out a restart of the server, and each write takes effect
 * once.
 */
package io.tensord;
