package tensord

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"

	pb "tensord/tensordpb"
)

// Inputs holds the inputs of a text, or the arguments of a stored program, by name.
type Inputs = map[string]Value

// Results is what a program gave.
type Results struct {
	// Values holds the results in order, and Names their names. The name of a
	// text's result is its expression.
	Values []Tensor
	Names  []string
	// Tensors holds the same results by name.
	Tensors map[string]Tensor
	// Version is the number of the commit, or 0 if the program wrote nothing.
	Version uint64
	// AlreadyApplied says that a program with the caller's [Program.RequestID]
	// had committed before, and that these are its results.
	AlreadyApplied bool
	// Called holds the version of each stored program that ran, by name.
	Called map[string]uint64
	// Warnings lists the steps that had no right answer for some element.
	Warnings []*pb.StepWarning
}

// Eval runs statements such as "top_k(docs @ q, 5)". A name in them is one of
// the inputs, or else a stored tensor. An assignment stores, and each bare
// expression is a result.
func (s *Session) Eval(ctx context.Context, source string, inputs Inputs) (Results, error) {
	return s.Execute(ctx, ProgramFromText(source, inputs))
}

// Execute runs a program.
func (s *Session) Execute(ctx context.Context, program *Program) (Results, error) {
	if program.err != nil {
		return Results{}, program.err
	}
	reply, err := s.run(ctx, &pb.ExecuteRequest{
		Program:        &program.body,
		Preconditions:  program.preconditions,
		RequestId:      program.RequestID,
		Define:         program.define,
		DeletePrograms: program.deletePrograms,
	})
	results, err := resultsOf(reply, err, program.results)
	results.AlreadyApplied = program.RequestID != "" && reply.GetAlreadyApplied()
	return results, err
}

// Define keeps a program in the session, for any client to call by name.
func (s *Session) Define(ctx context.Context, name string, program *Program) error {
	var p Program
	p.Define(name, program)
	_, err := s.Execute(ctx, &p)
	return err
}

// DefineText is [Session.Define] for statements as in [Session.Eval]. The
// signature lists the parameters, as in "q: f32[384], k".
func (s *Session) DefineText(ctx context.Context, name, signature, source string) error {
	definition := &pb.Definition{Signature: signature, Body: &pb.Program{Source: source}}
	_, err := s.write(ctx, &pb.ExecuteRequest{Define: []*pb.NamedDefinition{{Name: name, Definition: definition}}}, execute)
	return err
}

// Call runs a stored program, with an argument for each of its parameters.
func (s *Session) Call(ctx context.Context, name string, arguments Inputs) (Results, error) {
	call := &pb.CallProgramRequest{Name: name, Arguments: map[string]*pb.Operand{}}
	for parameter, value := range arguments {
		call.Arguments[parameter] = value.operand()
	}
	reply, err := s.write(ctx, &pb.ExecuteRequest{}, func(ctx context.Context, stub pb.TensorServiceClient, request *pb.ExecuteRequest) (*pb.ExecuteResponse, error) {
		call.Handle, call.RequestId, call.ForgetRequestIds = request.Handle, request.RequestId, request.ForgetRequestIds
		reply, err := stub.CallProgram(ctx, call)
		return orStream(ctx, stub, &pb.ExecuteStreamRequest{Call: call}, reply.GetResponse(), err)
	})
	return resultsOf(reply, err, nil)
}

func execute(ctx context.Context, stub pb.TensorServiceClient, request *pb.ExecuteRequest) (*pb.ExecuteResponse, error) {
	if len(request.Release) > 0 { // A refusal would free the names that a second try needs.
		return stream(ctx, stub, &pb.ExecuteStreamRequest{Request: request})
	}
	reply, err := stub.Execute(ctx, request)
	return orStream(ctx, stub, &pb.ExecuteStreamRequest{Request: request}, reply, err)
}

// orStream returns a unary call's outcome, unless it was refused, before its
// commit, because its results need a stream. Then it sends the request again.
func orStream(ctx context.Context, stub pb.TensorServiceClient, request *pb.ExecuteStreamRequest, reply *pb.ExecuteResponse, err error) (*pb.ExecuteResponse, error) {
	if detail(err, "limit") != "max_reply_bytes" {
		return reply, err
	}
	return stream(ctx, stub, request)
}

// stream runs one request, whose results may have any size.
func stream(ctx context.Context, stub pb.TensorServiceClient, request *pb.ExecuteStreamRequest) (*pb.ExecuteResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	parts, err := stub.ExecuteStream(ctx)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(unlessEOF(parts.Send(request)), parts.CloseSend()); err != nil {
		return nil, err
	}
	first, err := parts.Recv()
	if e := first.GetError(); e != nil {
		return nil, &Error{codes.Code(e.GetCode()), e.GetReason(), e.GetMessage(), e.GetMetadata()}
	}
	for _, result := range first.GetResponse().GetResults() {
		data := make([]byte, 0, result.GetStreamedBytes())
		for err == nil && len(data) < cap(data) {
			var part *pb.ExecuteStreamResponse
			part, err = parts.Recv()
			data = append(data, part.GetData()...)
			result.Tensor.Data = data
		}
	}
	if err == nil {
		_, _ = parts.Recv() // Lets the call end, so that the server does not count it as cancelled.
	}
	return first.GetResponse(), err
}

// resultsOf reads a reply. The results keep their own names unless others were declared.
func resultsOf(reply *pb.ExecuteResponse, err error, declared []*pb.Declaration) (Results, error) {
	if err != nil {
		return Results{}, err
	} else if reply.GetResultsLost() {
		return Results{}, resultsLost(reply.GetVersion())
	}
	results := Results{Tensors: map[string]Tensor{}, Version: reply.GetVersion(), Called: map[string]uint64{}, Warnings: reply.GetWarnings()}
	for _, program := range reply.GetCalled() {
		results.Called[program.GetName()] = program.GetVersion()
	}
	for i, result := range reply.GetResults() {
		if i < len(declared) {
			result.Name = declared[i].GetName()
		}
		tensor, err := TensorFromProto(result.GetTensor())
		if err != nil {
			return Results{}, err
		}
		results.Values, results.Names = append(results.Values, tensor), append(results.Names, result.GetName())
		results.Tensors[result.GetName()] = tensor
	}
	return results, nil
}
