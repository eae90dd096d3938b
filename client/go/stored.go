package tensord

import (
	"context"
	"io"

	pb "tensord/tensordpb"
)

const chunkBytes = 1 << 20

// Upload stores a tensor of any size, replacing any of that name.
func (s *Session) Upload(ctx context.Context, name string, tensor Tensor) (*pb.TensorInfo, error) {
	return stored(s.write(ctx, &pb.ExecuteRequest{}, func(ctx context.Context, stub pb.TensorServiceClient, request *pb.ExecuteRequest) (*pb.ExecuteResponse, error) {
		parts, err := stub.Upload(ctx)
		if err != nil {
			return nil, err
		}
		header := &pb.UploadHeader{Name: name, Dtype: tensor.dtype, Shape: tensor.shape}
		header.Handle, header.RequestId, header.ForgetRequestIds = request.Handle, request.RequestId, request.ForgetRequestIds
		err = parts.Send(&pb.UploadRequest{Header: header})
		for start := 0; err == nil && start < len(tensor.data); start += chunkBytes {
			err = parts.Send(&pb.UploadRequest{Data: tensor.data[start:min(start+chunkBytes, len(tensor.data))]})
		}
		if unlessEOF(err) != nil {
			return nil, err
		}
		reply, err := parts.CloseAndRecv()
		return &pb.ExecuteResponse{Stored: []*pb.TensorInfo{reply.GetTensor()}, Version: reply.GetTensor().GetVersion()}, err
	}))
}

// Append adds one row, or rows of any size, to a stored tensor, in one commit.
func (s *Session) Append(ctx context.Context, name string, rows Tensor) (*pb.TensorInfo, error) {
	var p Program
	p.Store(name, p.Apply(&pb.Step{Op: &pb.Step_Append{}}, Stored(name), rows))
	return stored(s.run(ctx, &pb.ExecuteRequest{Program: &p.body}))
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
		parts, err := stub.Download(ctx, &pb.DownloadRequest{Handle: handle, Name: name})
		for err == nil {
			var part *pb.DownloadResponse
			part, err = parts.Recv()
			if header := part.GetHeader(); header != nil {
				whole.Dtype, whole.Shape = header.GetDtype(), header.GetShape()
				whole.Data = make([]byte, 0, part.GetTotalBytes())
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

// stored describes the one tensor that a request wrote.
func stored(reply *pb.ExecuteResponse, err error) (*pb.TensorInfo, error) {
	if err != nil {
		return nil, err
	} else if len(reply.GetStored()) == 0 {
		return nil, resultsLost(reply.GetVersion())
	}
	return reply.GetStored()[0], nil
}

// unlessEOF drops io.EOF. From Recv it means success, and from Send that Recv has the call's status.
func unlessEOF(err error) error {
	if err == io.EOF {
		return nil
	}
	return err
}
