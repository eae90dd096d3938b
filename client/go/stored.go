package tensord

import (
	"context"
	"crypto/rand"
	"io"

	pb "tensord/tensordpb"
)

const chunkBytes = 1 << 20

// Upload stores a tensor of any size, replacing any of that name.
func (s *Session) Upload(ctx context.Context, name string, tensor Tensor) (info *pb.TensorInfo, err error) {
	_, err = s.write(ctx, &pb.ExecuteRequest{}, func(ctx context.Context, stub pb.TensorServiceClient, request *pb.ExecuteRequest) (_ *pb.ExecuteResponse, err error) {
		header := &pb.UploadHeader{Handle: request.Handle, Name: name, RequestId: request.RequestId, ForgetRequestIds: request.ForgetRequestIds}
		info, err = upload(ctx, stub, header, tensor)
		return &pb.ExecuteResponse{Version: info.GetVersion()}, err
	})
	return info, err
}

// Append adds one row, or rows of any size, to a stored tensor, in one commit.
func (s *Session) Append(ctx context.Context, name string, rows Tensor) (*pb.TensorInfo, error) {
	var p Program
	request, added, send := &pb.ExecuteRequest{Program: &p.body}, Value(rows), sender(execute)
	if len(rows.data) > chunkBytes {
		staged := "$" + rand.Text()
		added, request.Release = Stored(staged), []string{staged}
		// A "$" name goes with its handle, so each attempt uploads the rows anew.
		send = func(ctx context.Context, stub pb.TensorServiceClient, request *pb.ExecuteRequest) (*pb.ExecuteResponse, error) {
			if _, err := upload(ctx, stub, &pb.UploadHeader{Handle: request.Handle, Name: staged}, rows); err != nil {
				return nil, err
			}
			return execute(ctx, stub, request)
		}
	}
	p.Store(name, p.Apply(&pb.Step{Op: &pb.Step_Append{}}, Stored(name), added))
	reply, err := s.write(ctx, request, send)
	if err != nil && request.Release != nil { // The rows may have arrived without the program that frees them.
		go s.write(context.WithoutCancel(ctx), &pb.ExecuteRequest{Release: request.Release}, execute)
	}
	if err != nil {
		return nil, err
	} else if len(reply.GetStored()) == 0 { // A server that is short of memory keeps only this for a retry.
		return &pb.TensorInfo{Name: name, Version: reply.GetVersion()}, nil
	}
	return reply.GetStored()[0], nil
}

// Delete removes stored tensors, all or none. Each must exist.
func (s *Session) Delete(ctx context.Context, names ...string) error {
	_, err := s.write(ctx, &pb.ExecuteRequest{Program: &pb.Program{Delete: names}}, execute)
	return err
}

// Download returns a stored tensor of any size.
func (s *Session) Download(ctx context.Context, name string) (Tensor, error) {
	var whole pb.Tensor
	err := s.call(ctx, always, func(ctx context.Context, stub pb.TensorServiceClient, handle string) error {
		stream, err := stub.Download(ctx, &pb.DownloadRequest{Handle: handle, Name: name})
		for err == nil {
			var part *pb.DownloadResponse
			part, err = stream.Recv()
			if header := part.GetHeader(); header != nil {
				whole.Dtype, whole.Shape = header.GetDtype(), header.GetShape()
				whole.Data = make([]byte, 0, max(0, byteCount(whole.Dtype, whole.Shape)))
			}
			whole.Data = append(whole.Data, part.GetData()...)
		}
		return unlessEOF(err)
	})
	if err != nil {
		return Tensor{}, err
	}
	return TensorFromProto(&whole)
}

// List describes the stored tensors whose names begin with prefix, in the order of their names.
func (s *Session) List(ctx context.Context, prefix string) (infos []*pb.TensorInfo, err error) {
	for token, more := "", true; more; more = token != "" {
		var page *pb.ListTensorsResponse
		err := s.call(ctx, always, func(ctx context.Context, stub pb.TensorServiceClient, handle string) (err error) {
			page, err = stub.ListTensors(ctx, &pb.ListTensorsRequest{Handle: handle, Prefix: prefix, PageToken: token})
			return err
		})
		if err != nil {
			return nil, err
		}
		infos, token = append(infos, page.GetTensors()...), page.GetNextPageToken()
	}
	return infos, nil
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
	err := s.call(ctx, always, func(ctx context.Context, stub pb.TensorServiceClient, handle string) (err error) {
		request.Handle = handle
		reply, err = stub.GetTensorInfo(ctx, request)
		return err
	})
	return reply.GetTensor(), err
}

func upload(ctx context.Context, stub pb.TensorServiceClient, header *pb.UploadHeader, tensor Tensor) (*pb.TensorInfo, error) {
	stream, err := stub.Upload(ctx)
	if err != nil {
		return nil, err
	}
	header.Dtype, header.Shape = tensor.dtype, tensor.shape
	err = stream.Send(&pb.UploadRequest{Header: header})
	for start := 0; err == nil && start < len(tensor.data); start += chunkBytes {
		err = stream.Send(&pb.UploadRequest{Data: tensor.data[start:min(start+chunkBytes, len(tensor.data))]})
	}
	if unlessEOF(err) != nil {
		return nil, err
	}
	reply, err := stream.CloseAndRecv()
	return reply.GetTensor(), err
}

// unlessEOF drops io.EOF. From Recv it means success, and from Send that Recv has the call's status.
func unlessEOF(err error) error {
	if err == io.EOF {
		return nil
	}
	return err
}
