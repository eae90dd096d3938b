package tensord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"

	pb "tensord/tensordpb"
)

const (
	firstPause, longestPause = 20 * time.Millisecond, time.Second
	steady                   = 30 * time.Second // An attempt that lasts longer was connected.
)

// Client is a connection to a server, or to any server of a cluster. It
// connects on first use, and is safe for concurrent use.
type Client struct {
	config   Config
	conn     *grpc.ClientConn
	answered atomic.Bool // Whether a server has ever answered.
}

// NewClient returns a client, which the caller must close. The options, such as
// interceptors, take precedence over those that config implies.
func NewClient(config Config, options ...grpc.DialOption) (*Client, error) {
	config.Address = cmp.Or(config.Address, defaultAddress)
	conn, err := config.dial(options)
	if err != nil {
		return nil, invalid("INVALID_ARGUMENT", "%v", err)
	}
	return &Client{config: config, conn: conn}, nil
}

// Close ends the connection. Close the sessions first, or their handles stay
// on the server until they expire.
func (c *Client) Close() error {
	_ = c.conn.Close() // It fails only if it is closed already.
	return nil
}

// Invoke makes any call that takes no handle, such as DeleteSession. It runs
// rpc again after a failure that certainly had no effect, and turns its error
// into an [*Error]. rpc must use the context that it is given.
func (c *Client) Invoke(ctx context.Context, rpc func(context.Context, pb.TensorServiceClient) error) error {
	return c.retry(ctx, hadNoEffect, rpc)
}

// A policy says whether a call may be sent again, now, after this failure.
type policy func(error) bool

func always(error) bool { return true }

func hadNoEffect(err error) bool {
	return handleLost(err) || slices.Contains([]string{"DRAINING", "OVERLOADED", "SESSION_MOVING"}, Reason(err))
}

// retry makes a call, and repeats it after a transient failure for as long as
// the policy, the retry window and ctx allow.
func (c *Client) retry(ctx context.Context, repeatable policy, rpc func(context.Context, pb.TensorServiceClient) error) error {
	var outage time.Time
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		tried := time.Now()
		err := c.attempt(ctx, rpc)
		if outage.IsZero() || time.Since(tried) > steady {
			outage = time.Now()
		}
		if !transient(err) || time.Since(outage) >= c.retryWindow() {
			return err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", err, ctx.Err())
		}
		if !repeatable(err) {
			return err
		}
	}
}

func (c *Client) retryWindow() time.Duration {
	switch {
	case c.config.RetryWindow != nil:
		return *c.config.RetryWindow
	case c.answered.Load():
		return 2 * time.Minute
	}
	return 30 * time.Second
}

func (c *Client) attempt(ctx context.Context, rpc func(context.Context, pb.TensorServiceClient) error) error {
	if c.config.Token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+c.config.Token)
	}
	err := typed(rpc(ctx, pb.NewTensorServiceClient(c.conn)))
	e, failed := errors.AsType[*Error](err)
	switch {
	case failed && c.conn.GetState() == connectivity.Shutdown:
		return &Error{Code: codes.FailedPrecondition, Reason: "CLIENT_CLOSED", Message: "the client is closed"}
	// A server that is stopping cancels the calls that it will not answer.
	case failed && (e.Reason == "UNAVAILABLE" || e.Reason == "CANCELLED" && ctx.Err() == nil):
		message := fmt.Sprintf("%s; is tensord serving at %s?", e.Message, c.config.Address)
		return &Error{Code: codes.Unavailable, Reason: "UNAVAILABLE", Message: message}
	case ctx.Err() == nil:
		c.answered.Store(true)
	}
	return err
}

// transient reports whether a failure may pass by itself.
func transient(err error) bool {
	e, ok := errors.AsType[*Error](err)
	// gRPC keeps only the text of a refused handshake.
	if !ok || e.Reason == "UNAVAILABLE" && strings.Contains(e.Message, "tls: ") {
		return false
	}
	return e.Code == codes.Unavailable || e.Reason == "OVERLOADED"
}
