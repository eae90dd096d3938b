package tensord

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "tensord/tensordpb"
)

const (
	maxReopenings = 3               // Within one attempt.
	resendLimit   = 4 * time.Minute // The server keeps a request id for five.
)

var errClosed = &Error{Code: codes.FailedPrecondition, Reason: "SESSION_CLOSED", Message: "the session is closed"}

// Session is an open handle on a session. It renews the handle until it is
// closed, and replaces it after a move or a restart. It is safe for concurrent use.
type Session struct {
	client      *Client
	request     *pb.OpenSessionRequest
	opened      atomic.Pointer[pb.OpenSessionResponse] // Nil once closed.
	stopRenewal context.CancelFunc

	mu       sync.Mutex
	answered []string // Request ids that the server may forget.
}

// RPC is a call that takes a handle. It must use the context that it is given.
type RPC func(ctx context.Context, stub pb.TensorServiceClient, handle string) error

// Open opens a session, and creates it if need be. With an empty name the
// session is private, and ends when it is closed. A new named one is durable if
// the server has a data directory.
func (c *Client) Open(ctx context.Context, name string) (*Session, error) {
	return c.OpenWith(ctx, &pb.OpenSessionRequest{Name: name})
}

// OpenWith is [Client.Open] with every option, such as InMemory and ReadOnly.
func (c *Client) OpenWith(ctx context.Context, request *pb.OpenSessionRequest) (*Session, error) {
	var opened *pb.OpenSessionResponse
	err := c.retry(ctx, always, func(ctx context.Context, stub pb.TensorServiceClient) (err error) {
		opened, err = stub.OpenSession(ctx, request)
		return err
	})
	if err != nil {
		return nil, err
	}
	renewal, stop := context.WithCancel(context.Background())
	s := &Session{client: c, request: proto.CloneOf(request), stopRenewal: stop}
	s.request.Mode = pb.OpenSessionRequest_MODE_EXISTING
	s.opened.Store(opened)
	go s.renew(renewal, max(opened.GetHandleTtl().AsDuration()/3, 10*time.Millisecond))
	return s, nil
}

// Close gives the handle back, which frees its "$" names. If the server is out
// of reach, the handle expires instead.
func (s *Session) Close() error {
	s.stopRenewal()
	if last := s.opened.Swap(nil); last != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = s.client.attempt(ctx, func(ctx context.Context, stub pb.TensorServiceClient) error {
			_, err := stub.CloseSession(ctx, &pb.CloseSessionRequest{Handle: last.GetHandle()})
			return err
		})
	}
	return nil
}

// Invoke is [Client.Invoke] for a call that takes a handle, such as ListPrograms.
func (s *Session) Invoke(ctx context.Context, rpc RPC) error {
	return s.call(ctx, hadNoEffect, rpc)
}

// call makes a call with retries, and with a new handle if the old one is lost.
func (s *Session) call(ctx context.Context, repeatable policy, rpc RPC) error {
	return s.client.retry(ctx, repeatable, func(ctx context.Context, stub pb.TensorServiceClient) error {
		for reopenings := 0; ; reopenings++ {
			used := s.opened.Load()
			if used == nil {
				return errClosed
			}
			err := typed(rpc(ctx, stub, used.GetHandle()))
			if !handleLost(err) || s.request.GetName() == "" || reopenings == maxReopenings {
				return err
			}
			if failure := s.reopen(ctx, stub, used, err); failure != nil || !repeatable(err) {
				return cmp.Or(failure, err)
			}
		}
	})
}

// A sender makes one attempt at a request, which has its handle and ids.
type sender func(context.Context, pb.TensorServiceClient, *pb.ExecuteRequest) (*pb.ExecuteResponse, error)

// write makes a call that may commit, so that it takes effect at most once.
func (s *Session) write(ctx context.Context, request *pb.ExecuteRequest, send sender) (reply *pb.ExecuteResponse, err error) {
	forgettable := request.RequestId == ""
	if forgettable {
		request.RequestId = rand.Text()
	}
	s.mu.Lock()
	request.ForgetRequestIds, s.answered = s.answered, nil
	s.mu.Unlock()

	began := time.Now()
	repeatable := func(error) bool {
		forgettable = false // The first copy may still be on its way.
		return time.Since(began) < resendLimit
	}
	err = s.call(ctx, repeatable, func(ctx context.Context, stub pb.TensorServiceClient, handle string) (err error) {
		request.Handle = handle
		reply, err = send(ctx, stub, request)
		return err
	})
	if forgettable && reply.GetVersion() != 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.answered = append(s.answered, request.RequestId)
	}
	return reply, err
}

// reopen replaces a handle that was refused. Each caller opens within its own
// deadline, and the first to finish supplies the handle.
func (s *Session) reopen(ctx context.Context, stub pb.TensorServiceClient, stale *pb.OpenSessionResponse, refusal error) error {
	if s.opened.Load() != stale {
		return nil
	}
	fresh, err := stub.OpenSession(ctx, s.request)
	switch {
	case Reason(typed(err)) == "SESSION_NOT_FOUND":
		return fmt.Errorf("%w; the session no longer exists", refusal)
	case err != nil:
		return err
	case fresh.GetSession().GetId() != stale.GetSession().GetId():
		err = fmt.Errorf("%w; another session now has its name", refusal)
	case s.opened.CompareAndSwap(stale, fresh):
		return nil
	}
	_, _ = stub.CloseSession(ctx, &pb.CloseSessionRequest{Handle: fresh.GetHandle()}) // Failing that, it expires.
	return err
}

// renew touches the handle until ctx ends. A lasting failure is left for the next call to report.
func (s *Session) renew(ctx context.Context, period time.Duration) {
	for err := error(nil); Reason(err) != "CLIENT_CLOSED"; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(period):
		}
		touch, cancel := context.WithTimeout(ctx, period)
		err = s.call(touch, always, func(ctx context.Context, stub pb.TensorServiceClient, handle string) error {
			_, err := stub.GetSession(ctx, &pb.GetSessionRequest{Handle: handle})
			return err
		})
		cancel()
	}
}

// A lone server that has come back under another name says WRONG_SERVER.
func handleLost(err error) bool {
	return slices.Contains([]string{"HANDLE_EXPIRED", "SERVER_RESTARTED", "WRONG_SERVER"}, Reason(err))
}
