package tensord

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "tensord/tensordpb"
)

// A lease keeps a usable handle on one session: it renews the handle, and
// replaces it when the session has moved or its server has restarted.
type lease struct {
	client  *Client
	request *pb.OpenSessionRequest
	id      string
	movable bool // Whether the session may turn up on another server.

	link        atomic.Pointer[link] // Nil once closed.
	replacing   chan struct{}        // A lock on replacing link, which a context can give up on.
	stopRenewal context.CancelFunc
}

// A link is a handle and the way to its server.
type link struct {
	route
	handle      string
	unreachable atomic.Bool
}

var errClosed = &Error{Code: codes.FailedPrecondition, Reason: "SESSION_CLOSED", Message: "the session is closed"}

func openLease(ctx context.Context, client *Client, request *pb.OpenSessionRequest) (*lease, error) {
	l := &lease{client: client, request: proto.CloneOf(request), replacing: make(chan struct{}, 1)}
	var first *link
	var opened *pb.OpenSessionResponse
	err := client.follow(client.front(""), func(r route) (err error) {
		first, opened, err = l.open(ctx, r)
		return err
	})
	if err != nil {
		return nil, err
	}
	l.request.Mode = pb.OpenSessionRequest_MODE_EXISTING
	l.id = opened.GetSession().GetId()
	l.movable = request.GetName() != "" && opened.GetSession().GetAddress() != ""
	l.link.Store(first)

	renewal, stop := context.WithCancel(context.Background())
	l.stopRenewal = stop
	go l.renew(renewal, max(opened.GetHandleTtl().AsDuration()/3, 10*time.Millisecond))
	return l, nil
}

// invoke makes a call with the handle. A call that is refused for its handle
// had no effect, so it is safe to repeat.
func (l *lease) invoke(ctx context.Context, rpc RPC) error {
	var refusal *Error
	current := l.link.Load()
	for hops := 0; current != nil; hops++ {
		if refusal != nil || current.unreachable.Load() {
			var err error
			if current, err = l.replace(ctx, current, refusal); err != nil {
				return err
			}
		}
		err := l.send(ctx, current, rpc)
		if Reason(err) == "UNAVAILABLE" && l.movable {
			current.unreachable.Store(true)
		}
		if hops == maxHops || !handleLost(err) && Reason(err) != "WRONG_SERVER" {
			return err
		}
		errors.As(err, &refusal)
	}
	return errClosed
}

// replace returns a link in place of one that was refused or, if refusal is
// nil, unreachable. Concurrent callers all get the same one.
func (l *lease) replace(ctx context.Context, stale *link, refusal *Error) (*link, error) {
	select {
	case l.replacing <- struct{}{}:
		defer func() { <-l.replacing }()
	case <-ctx.Done():
		return nil, ended(ctx)
	}
	if current := l.link.Load(); current == nil {
		return nil, errClosed
	} else if current != stale {
		return current, nil
	}

	start := stale.route
	if refusal == nil {
		start = l.client.front("")
		refusal = &Error{Code: codes.FailedPrecondition, Reason: "HANDLE_EXPIRED", Message: "the server was out of reach"}
	} else if refusal.Reason == "WRONG_SERVER" {
		start = l.client.front(refusal.Metadata["server"])
	}
	var fresh *link
	var opened *pb.OpenSessionResponse
	private := l.request.GetName() == ""
	err := l.client.follow(start, func(r route) (err error) {
		if private || r.server == stale.server { // Perhaps only the route was wrong.
			fresh = &link{route: r, handle: stale.handle}
			if err := l.send(ctx, fresh, touch); private || !handleLost(err) {
				return err
			}
		}
		fresh, opened, err = l.open(ctx, r)
		return err
	})
	switch {
	case Reason(err) == "SESSION_NOT_FOUND":
		return nil, refusal.adding("the session no longer exists")
	case err != nil:
		return nil, err
	case opened != nil && opened.GetSession().GetId() != l.id:
		_ = l.send(ctx, fresh, release) // Failing that, it expires.
		return nil, refusal.adding("another session now has its name")
	}
	if !l.link.CompareAndSwap(stale, fresh) {
		_ = l.send(ctx, fresh, release)
		return nil, errClosed
	}
	return fresh, nil
}

func (l *lease) open(ctx context.Context, r route) (*link, *pb.OpenSessionResponse, error) {
	var opened *pb.OpenSessionResponse
	err := l.client.attempt(ctx, r, func(ctx context.Context, stub pb.TensorServiceClient) (err error) {
		opened, err = stub.OpenSession(ctx, l.request)
		return err
	})
	return &link{route: route{r.address, opened.GetSession().GetServer()}, handle: opened.GetHandle()}, opened, err
}

func (l *lease) send(ctx context.Context, over *link, rpc RPC) error {
	return l.client.attempt(ctx, over.route, func(ctx context.Context, stub pb.TensorServiceClient) error {
		return rpc(ctx, stub, over.handle)
	})
}

// renew touches the handle until ctx ends. A lasting failure is left for the next call to report.
func (l *lease) renew(ctx context.Context, period time.Duration) {
	ticks := time.Tick(period)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		call, cancel := context.WithTimeout(ctx, period)
		err := l.invoke(call, touch)
		cancel()
		if Reason(err) == "CLIENT_CLOSED" {
			return
		}
	}
}

func (l *lease) close() error {
	l.stopRenewal()
	last := l.link.Swap(nil)
	if last == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if err := l.send(ctx, last, release); !handleLost(err) && Reason(err) != "WRONG_SERVER" {
		return err
	}
	return nil
}

func handleLost(err error) bool {
	return Reason(err) == "HANDLE_EXPIRED" || Reason(err) == "SERVER_RESTARTED"
}

func touch(ctx context.Context, stub pb.TensorServiceClient, handle string) error {
	_, err := stub.GetSession(ctx, &pb.GetSessionRequest{Handle: handle})
	return err
}

func release(ctx context.Context, stub pb.TensorServiceClient, handle string) error {
	_, err := stub.CloseSession(ctx, &pb.CloseSessionRequest{Handle: handle})
	return err
}
