package tensord

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "tensord/tensordpb"
)

// run executes a request, after uploading the rows that are too large to travel in it.
func (s *Session) run(ctx context.Context, request *pb.ExecuteRequest) (reply *pb.ExecuteResponse, err error) {
	staged := stage(request)
	if len(staged) == 0 {
		return s.write(ctx, request, execute)
	}
	request.RequestId = cmp.Or(request.RequestId, rand.Text())
	request.Release = slices.Collect(maps.Keys(staged))
	// A "$" name goes with its handle. A commit that misses it has not happened before.
	for range maxReopenings {
		if err = s.uploadAll(ctx, staged); err == nil {
			reply, err = s.write(ctx, request, execute)
		}
		if _, missed := staged[detail(err, "name")]; !missed {
			break
		}
	}
	if err != nil { // The rows may have arrived without the program that frees them.
		go s.write(context.WithoutCancel(ctx), &pb.ExecuteRequest{Release: request.Release}, execute)
	}
	return reply, err
}

func (s *Session) uploadAll(ctx context.Context, tensors map[string]Tensor) error {
	for name, tensor := range tensors {
		if _, err := s.Upload(ctx, name, tensor); err != nil {
			return err
		}
	}
	return nil
}

// stage leaves each append and each table step one chunk of literals. It gives
// the others "$" names, in a copy of the program, and returns them.
func stage(request *pb.ExecuteRequest) map[string]Tensor {
	staged := map[string]Tensor{}
	steps := slices.Clone(request.Program.Steps)
	for i, step := range steps {
		if _, appends := step.Op.(*pb.Step_Append); !appends && step.GetTable() == nil {
			continue
		}
		inputs, room := slices.Clone(step.Inputs), chunkBytes
		for j, input := range inputs {
			literal := input.GetLiteral()
			if size := len(literal.GetData()); size <= room {
				room -= size
				continue
			}
			name := "$" + rand.Text()
			staged[name], inputs[j] = Tensor{literal.Dtype, literal.Shape, literal.Data}, Stored(name).operand()
			steps[i] = shallowCopy(step)
			steps[i].Inputs = inputs
		}
	}
	if len(staged) > 0 {
		request.Program = shallowCopy(request.Program)
		request.Program.Steps = steps
	}
	return staged
}

// shallowCopy returns a message that shares its fields, where [proto.Clone] would copy every byte.
func shallowCopy[M proto.Message](message M) M {
	copied := message.ProtoReflect().New()
	message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		copied.Set(field, value)
		return true
	})
	return copied.Interface().(M)
}
