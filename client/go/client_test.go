package tensord

import (
	"context"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// failing opens a session whose every call fails as UNAVAILABLE after the next
// of these times, or at once after the last, and returns how long call takes.
func failing(t *testing.T, window *time.Duration, times []time.Duration, call func(*Session) error) (took time.Duration) {
	fail := func(_ context.Context, method string, _, _ any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
		if strings.HasSuffix(method, "Session") {
			return nil
		} else if len(times) > 0 {
			time.Sleep(times[0])
			times = times[1:]
		}
		return status.Error(codes.Unavailable, "down")
	}
	synctest.Test(t, func(t *testing.T) {
		client, _ := NewClient(Config{RetryWindow: window}, grpc.WithUnaryInterceptor(fail))
		defer client.Close()
		session, _ := client.Open(t.Context(), "")
		defer session.Close()
		began := time.Now()
		if err := call(session); Reason(err) != "UNAVAILABLE" {
			t.Errorf("got %v, want UNAVAILABLE", err)
		}
		took = time.Since(began).Round(time.Minute)
	})
	return took
}

func TestAWriteIsNeverRetriedPastItsID(t *testing.T) {
	write := func(s *Session) error { return s.Delete(context.Background(), "x") }
	if took := failing(t, new(time.Hour), nil, write); took != 4*time.Minute {
		t.Errorf("gave up after %v, want 4m", took)
	}
}

func TestALongWaitHasTheWholeWindowForEachOutage(t *testing.T) {
	wait := func(s *Session) error {
		_, err := s.Wait(context.Background(), "x", 0)
		return err
	}
	if took := failing(t, nil, []time.Duration{0, 3 * time.Minute}, wait); took != 5*time.Minute {
		t.Errorf("gave up after %v, want 5m", took)
	}
}

func TestANameThatIsNotTextIsTheCallersMistake(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	defer server.Stop()
	go server.Serve(listener)
	client, _ := NewClient(Config{Address: listener.Addr().String()})
	defer client.Close()
	if _, err := client.Open(t.Context(), "\xff"); Reason(err) != "INVALID_UTF8" {
		t.Errorf("got %v, want INVALID_UTF8", err)
	}
}
