package remote_test

import (
	"context"
	"encoding/json"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote"
)

// convert sends a value to a worker that takes it as a To, and has the worker send a value back in the same way.
func convert[To, From any](t *testing.T, v From, opts ...remote.Option) (asArgument, asResult To, errs [2]error) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		c := remote.InMemory()
		take := remote.Define("take", func(_ context.Context, got To) (int, error) { asArgument = got; return 0, nil }, opts...)
		give := define("give", func(context.Context) (From, error) { return v, nil })
		defer serve(t, ctx, c, take, give)()
		_, errs[0] = remote.Define("take", func(context.Context, From) (int, error) { return 0, nil }).Task(c, v).Await(ctx)
		asResult, errs[1] = define("give", func(context.Context) (To, error) { return asResult, nil }, opts...).Task(c, 0).Await(ctx)
	})
	return asArgument, asResult, errs
}

func assertArrives[To, From any](t *testing.T, want To, v From, opts ...remote.Option) {
	asArgument, asResult, errs := convert[To](t, v, opts...)
	require.Equal(t, [2]error{}, errs)
	assert.Equal(t, want, asArgument)
	assert.Equal(t, want, asResult)
}

func assertRefused[To, From any](t *testing.T, text string, v From) {
	asArgument, _, errs := convert[To](t, v)
	assert.Zero(t, asArgument)
	for _, err := range errs {
		assert.ErrorIs(t, err, remote.ErrEncoding)
		assert.ErrorContains(t, err, text)
		assert.True(t, task.IsPermanent(err))
	}
}

func TestAFieldThatTheReceiverLacksIsRefusedByName(t *testing.T) {
	type old struct{ Table string }
	type latest struct {
		Table  string
		DryRun bool `json:",omitzero"`
	}
	assertRefused[old](t, `"DryRun"`, latest{"orders", true})
	assertRefused[map[string][]*old](t, `"DryRun"`, map[string][]*latest{"a": {{"orders", true}}})
	assertRefused[struct{ ID int }](t, `"Id"`, map[string]int{"Id": 1})
	assertRefused[[2]int](t, "[2]int", [3]int{1, 2, 3})
	assertRefused[map[string]int](t, "UTF-8", map[string]int{"\xff": 1})

	assertArrives(t, old{"orders"}, latest{Table: "orders"})
	assertArrives(t, latest{Table: "orders"}, old{"orders"})
	assertArrives(t, old{"orders"}, latest{"orders", true}, remote.AllowUnknownFields())
}

func TestAMapThatWouldSkipTheMethodOfItsValuesIsRefused(t *testing.T) {
	type account struct{ Balances [1]big.Int }
	defining := testkit.Ending(func() error {
		define("a", func(context.Context) (map[string]account, error) { return nil, nil })
		return nil
	})
	assert.ErrorContains(t, defining.Err(), "big.Int in the values of")

	v := map[string]*account{"a": {[1]big.Int{*big.NewInt(500)}}}
	assertArrives(t, v, v)
}

func TestValuesAreEncodedAsByEncodingJSON(t *testing.T) {
	type inner struct{ N int }
	type value struct {
		inner
		At       time.Time
		For      time.Duration
		Number   json.Number
		Raw      json.RawMessage
		Big      *big.Int
		Keys     map[netip.Addr]float64
		Bytes    []byte
		Digest   [2]byte
		Nil      []int
		Empty    []int
		Quoted   int64  `json:"quoted,string"`
		Omitted  int    `json:",omitempty"`
		Text     string `json:"a b"`
		internal int    `json:"-"` //nolint:unused // it is left out
	}
	v := value{
		inner: inner{1}, At: time.Date(2020, 1, 2, 3, 4, 5, 6, time.UTC), For: time.Second, Number: "1e400", Raw: []byte(`{"a":[1]}`), Big: new(big.Int).Lsh(big.NewInt(1), 100),
		Keys: map[netip.Addr]float64{netip.IPv6Loopback(): 0.1}, Bytes: []byte{0xff}, Digest: [2]byte{1, 2}, Empty: []int{}, Quoted: 1 << 60, Text: "é\ufffd\x00",
	}
	assertArrives(t, v, v)
	want, err := json.Marshal(v)
	require.NoError(t, err)
	assertArrives(t, json.RawMessage(want), v)
}
