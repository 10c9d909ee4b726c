// Package snippet has what the manual's snippets take for granted.
package snippet

import "context"

type (
	User  struct{}
	Order struct{}
	Page  struct {
		User   User
		Orders []Order
	}
	Node struct {
		Children []*Node
		Process  func(context.Context) error
	}
	Lease interface{ Release(context.Context) error }
	Bank  interface {
		Transfer(ctx context.Context, from, to string, amount int) error
		Total() int
		Balance(account string) int
	}
)

var (
	listPrice   int
	work        func(context.Context) error
	acquire     func(context.Context) (Lease, error)
	resize      func(context.Context, []byte) ([]byte, error)
	loadUser    func(context.Context) (User, error)
	loadOrders  func(context.Context) ([]Order, error)
	findUser    func(context.Context, string) (User, error)
	findUsers   func(context.Context, []string) (map[string]User, error)
	renewToken  func(context.Context) error
	errExpired  error
	insertUsers func(context.Context, []User) error
	newBank     func(total int) Bank
)
