// Package tensord is the client of tensord, a server that keeps named tensors
// in memory and computes on them there.
//
// A [Client] opens a [Session], which uploads and downloads a [Tensor], and
// runs text or a [Program] of steps. A [Table] keeps rows by key, and searches
// their vectors. Ops and every other message of the protocol are the generated
// types of package [tensord/tensordpb].
//
// Calls ride out a restart of the server, and each write takes effect once. A
// failed call returns an error that wraps an [*Error].
package tensord

//go:generate buf generate
