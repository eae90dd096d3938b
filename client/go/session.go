package tensord

import (
	"context"
	"io"
	"slices"

	pb "tensord/tensordpb"
)

const chunkBytes = 1 << 20

// Session is an open handle on a session, which it renews until it is closed.
// It is safe for concurrent use.
type Session struct {
	lease *lease
}

// RPC is a call that takes a handle. It must use the context that it is given.
type RPC func(ctx context.Context, stub pb.TensorServiceClient, handle string) error

// Results is what a program gave.
type Results struct {
	// Tensors holds the fetched values by name.
	Tensors map[string]Tensor
	// Version is the number of the commit, or 0 if the program wrote nothing.
	Version uint64
	// AlreadyApplied says that a program with this request id had committed
	// before, so that this one did nothing and has no tensors.
	AlreadyApplied bool
	// Called holds the version of each stored program that ran, by name.
	Called map[string]uint64
	// Warnings lists the steps that had no right answer for some element.
	Warnings []*pb.StepWarning
}

// Open opens a session, and creates it if need be. With an empty name the
// session is private, and ends when it is closed. A new named one is durable if
// the server has a data directory.
func (c *Client) Open(ctx context.Context, name string) (*Session, error) {
	return c.OpenWith(ctx, &pb.OpenSessionRequest{Name: name})
}

// OpenWith is [Client.Open] with every option, such as InMemory and ReadOnly.
func (c *Client) OpenWith(ctx context.Context, request *pb.OpenSessionRequest) (*Session, error) {
	lease, err := openLease(ctx, c, request)
	if err != nil {
		return nil, err
	}
	return &Session{lease}, nil
}

// Close gives the handle back, which frees its "$" names.
func (s *Session) Close() error {
	return s.lease.close()
}

// Invoke makes any call that takes a handle, such as ListTensors. It runs rpc
// again if the handle had to be replaced, and turns its error into an [*Error].
func (s *Session) Invoke(ctx context.Context, rpc RPC) error {
	return s.lease.invoke(ctx, rpc)
}

// Upload stores a tensor of any size, replacing any of that name.
func (s *Session) Upload(ctx context.Context, name string, tensor Tensor) (*pb.TensorInfo, error) {
	var reply *pb.UploadResponse
	err := s.Invoke(ctx, func(ctx context.Context, stub pb.TensorServiceClient, handle string) error {
		stream, err := stub.Upload(ctx)
		if err != nil {
			return err
		}
		header := &pb.UploadHeader{Handle: handle, Name: name, Dtype: tensor.dtype, Shape: tensor.shape}
		err = stream.Send(&pb.UploadRequest{Header: header})
		for chunk := range slices.Chunk(tensor.data, chunkBytes) {
			if err != nil {
				break
			}
			err = stream.Send(&pb.UploadRequest{Data: chunk})
		}
		// After io.EOF, the call's status says why the server stopped reading.
		if err == nil || err == io.EOF {
			reply, err = stream.CloseAndRecv()
		}
		return err
	})
	return reply.GetTensor(), err
}

// Download returns a stored tensor of any size.
func (s *Session) Download(ctx context.Context, name string) (Tensor, error) {
	var whole *pb.Tensor
	err := s.Invoke(ctx, func(ctx context.Context, stub pb.TensorServiceClient, handle string) error {
		stream, err := stub.Download(ctx, &pb.DownloadRequest{Handle: handle, Name: name})
		if err != nil {
			return err
		}
		whole = &pb.Tensor{}
		for {
			part, err := stream.Recv()
			if err == io.EOF {
				return nil
			} else if err != nil {
				return err
			}
			if header := part.GetHeader(); header != nil {
				whole.Dtype, whole.Shape = header.GetDtype(), header.GetShape()
				whole.Data = make([]byte, 0, max(0, byteCount(whole.Dtype, whole.Shape)))
			}
			whole.Data = append(whole.Data, part.GetData()...)
		}
	})
	if err != nil {
		return Tensor{}, err
	}
	return TensorFromProto(whole)
}

// Info returns a stored tensor's dtype, shape and version.
func (s *Session) Info(ctx context.Context, name string) (*pb.TensorInfo, error) {
	return s.info(ctx, &pb.GetTensorInfoRequest{Name: name})
}

// Wait is [Session.Info] once the tensor exists at a version above newerThan.
// It waits for as long as ctx lasts.
func (s *Session) Wait(ctx context.Context, name string, newerThan uint64) (*pb.TensorInfo, error) {
	return s.info(ctx, &pb.GetTensorInfoRequest{Name: name, Wait: true, NewerThan: newerThan})
}

func (s *Session) info(ctx context.Context, request *pb.GetTensorInfoRequest) (*pb.TensorInfo, error) {
	var reply *pb.GetTensorInfoResponse
	err := s.Invoke(ctx, func(ctx context.Context, stub pb.TensorServiceClient, handle string) (err error) {
		request.Handle = handle
		reply, err = stub.GetTensorInfo(ctx, request)
		return err
	})
	return reply.GetTensor(), err
}

// Execute runs a program. What it fetches must fit in 4 MiB: store a larger
// result under a "$" name, and download that.
func (s *Session) Execute(ctx context.Context, program *Program) (Results, error) {
	var define []*pb.NamedDefinition
	for _, named := range program.define {
		definition, err := named.program.definition()
		if err != nil {
			return Results{}, err
		}
		define = append(define, &pb.NamedDefinition{Name: named.name, Definition: definition})
	}
	var reply *pb.ExecuteResponse
	err := s.Invoke(ctx, func(ctx context.Context, stub pb.TensorServiceClient, handle string) (err error) {
		reply, err = stub.Execute(ctx, &pb.ExecuteRequest{
			Handle:         handle,
			Program:        &program.body,
			Preconditions:  program.preconditions,
			RequestId:      program.RequestID,
			Define:         define,
			DeletePrograms: program.deletePrograms,
		})
		return err
	})
	if err != nil {
		return Results{}, err
	}
	for i, declared := range program.results[:min(len(program.results), len(reply.GetResults()))] {
		reply.Results[i].Name = declared.GetName()
	}
	return resultsOf(reply)
}

// Define keeps a program in the session, for any client to call by name.
func (s *Session) Define(ctx context.Context, name string, program *Program) error {
	definition, err := program.definition()
	if err != nil {
		return err
	}
	return s.Invoke(ctx, func(ctx context.Context, stub pb.TensorServiceClient, handle string) error {
		_, err := stub.DefineProgram(ctx, &pb.DefineProgramRequest{Handle: handle, Name: name, Definition: definition})
		return err
	})
}

// Call runs a stored program, with an argument for each of its parameters.
func (s *Session) Call(ctx context.Context, name string, arguments map[string]Value) (Results, error) {
	request := &pb.CallProgramRequest{Name: name, Arguments: map[string]*pb.Operand{}}
	for parameter, value := range arguments {
		request.Arguments[parameter] = value.operand()
	}
	var reply *pb.CallProgramResponse
	err := s.Invoke(ctx, func(ctx context.Context, stub pb.TensorServiceClient, handle string) (err error) {
		request.Handle = handle
		reply, err = stub.CallProgram(ctx, request)
		return err
	})
	if err != nil {
		return Results{}, err
	}
	return resultsOf(reply.GetResponse())
}

func resultsOf(reply *pb.ExecuteResponse) (Results, error) {
	results := Results{map[string]Tensor{}, reply.GetVersion(), reply.GetAlreadyApplied(), map[string]uint64{}, reply.GetWarnings()}
	for _, program := range reply.GetCalled() {
		results.Called[program.GetName()] = program.GetVersion()
	}
	for _, result := range reply.GetResults() {
		tensor, err := TensorFromProto(result.GetTensor())
		if err != nil {
			return Results{}, err
		}
		results.Tensors[result.GetName()] = tensor
	}
	return results, nil
}
