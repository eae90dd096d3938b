// Package tensord is the client of tensord, a server that keeps named tensors
// in memory and computes on them there.
//
// A [Client] opens a [Session], which uploads and downloads a [Tensor] and
// executes a [Program]. Ops and every other message of the protocol are the
// generated types of package [tensord/tensordpb]. A failed call returns an
// [*Error].
package tensord

//go:generate buf generate
