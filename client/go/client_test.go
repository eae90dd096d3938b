package tensord

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "tensord/tensordpb"
)

func TestAWriteIsRetriedForTheWindowButNeverPastItsID(t *testing.T) {
	opensOnly := func(_ context.Context, method string, _, _ any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
		if method == pb.TensorService_OpenSession_FullMethodName {
			return nil
		}
		return status.Error(codes.Unavailable, "down")
	}
	for want, window := range map[time.Duration]*time.Duration{2 * time.Minute: nil, 4 * time.Minute: new(time.Hour)} {
		synctest.Test(t, func(t *testing.T) {
			client, _ := NewClient(Config{RetryWindow: window}, grpc.WithUnaryInterceptor(opensOnly))
			defer client.Close()
			session, _ := client.Open(t.Context(), "")
			defer session.Close()
			began := time.Now()
			err := session.Delete(t.Context(), "x")
			if took := time.Since(began).Truncate(time.Second); took != want || Reason(err) != "UNAVAILABLE" {
				t.Errorf("got %v after %v, want UNAVAILABLE after %v", err, took, want)
			}
		})
	}
}
