package clients_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/cotask/cotask/cancel"
)

func TestConnectsCancellationCodesAreEchoesOnceTheContextHasEnded(t *testing.T) {
	type code = wrapperspb.UInt32Value
	server := httptest.NewServer(connect.NewUnaryHandler("/test/Fail", func(_ context.Context, req *connect.Request[code]) (*connect.Response[code], error) {
		return nil, connect.NewError(connect.Code(req.Msg.Value), errors.New("from the server"))
	}))
	defer server.Close()
	client := connect.NewClient[code, code](server.Client(), server.URL+"/test/Fail")
	ended, stop := context.WithCancel(t.Context())
	stop()

	for c := connect.CodeCanceled; c <= connect.CodeUnauthenticated; c++ {
		_, err := client.CallUnary(t.Context(), connect.NewRequest(wrapperspb.UInt32(uint32(c))))
		require.Equal(t, c, connect.CodeOf(err))
		assert.False(t, cancel.Is(t.Context(), err), c)
		assert.Equal(t, c == connect.CodeCanceled || c == connect.CodeDeadlineExceeded, cancel.Is(ended, fmt.Errorf("call: %w", err)), c)
	}
}
