package taskgrpc_test

import (
	"context"
	"os"
	"path"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task/taskgrpc"
)

// watchSources returns a context with hooks, and a function that gives the source line of the next task under it.
func watchSources(t *testing.T, ctx context.Context) (_ context.Context, nextLine func() string) {
	sources := make(chan uintptr, 10)
	ctx = promise.WithHooks(ctx, promise.Hooks{Start: func(ctx context.Context, started promise.Info) context.Context {
		sources <- started.Body
		return ctx
	}})
	return ctx, func() string {
		code := <-sources
		file, line := runtime.FuncForPC(code).FileLine(code)
		text, err := os.ReadFile(path.Base(file)) // under -trimpath, the directory is not a real one
		require.NoError(t, err)
		return strings.Split(string(text), "\n")[line-1]
	}
}

func TestTheSourceOfAServersTaskIsTheUsersMethod(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		server := taskgrpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return nil }))
		health.RegisterHealthServer(server, &backend{handle: func(context.Context) error { return nil }})
		watched, nextLine := watchSources(t, ctx)
		server.SetBaseContext(watched)
		conn := inMemory(t, server)

		for range 2 { // the second time, the source is remembered
			require.NoError(t, check(ctx, conn))
			assert.Contains(t, nextLine(), "func (b backend) Check(")
		}

		_, err := health.NewHealthClient(conn).Watch(ctx, new(health.HealthCheckRequest))
		require.NoError(t, err)
		assert.Contains(t, nextLine(), "func (b backend) Watch(")

		_, _ = health.NewHealthClient(conn).List(ctx, new(health.HealthListRequest))
		assert.Contains(t, nextLine(), "taskgrpc.NewServer(", "a method that is not implemented")

		_ = conn.Invoke(ctx, "/no.Such/Method", serving, new(health.HealthCheckResponse))
		assert.Contains(t, nextLine(), "taskgrpc.NewServer(", "a method that is not registered")
	})
}

func TestTheSourceOfAClientsTaskIsTheUsersCall(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		outer := func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			return invoke(ctx, method, req, reply, conn, opts...)
		}
		intercept := taskgrpc.UnaryClientInterceptor(taskgrpc.Method{}, nil)
		conn := inMemory(t, newServer(func(context.Context) error { return nil }), grpc.WithChainUnaryInterceptor(outer, intercept))
		ctx, nextLine := watchSources(t, ctx)

		require.NoError(t, check(ctx, conn))
		assert.Contains(t, nextLine(), "NewHealthClient(conn).Check(")

		succeed := func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error { return nil }
		require.NoError(t, intercept(ctx, "/"+checkName, nil, new(health.HealthCheckResponse), conn, succeed))
		assert.Contains(t, nextLine(), "taskgrpc.UnaryClientInterceptor(", "a call that has not come through gRPC")
	})
}

// In a user's build, this module's files are not inside the directory of the root module.
func TestThisModuleIsNotTakenForTheUsersCode(t *testing.T) {
	code := reflect.ValueOf(taskgrpc.NewServer).Pointer()
	file, _ := runtime.FuncForPC(code).FileLine(code)
	assert.True(t, callsite.IsOurs(runtime.Frame{File: file}), file)
}
