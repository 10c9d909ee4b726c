// Package task runs concurrent work so that nothing leaks and nothing is lost.
//
//	user := task.New("load user", loadUser)
//	orders := task.New("load orders", loadOrders).Timeout(200 * time.Millisecond)
//	if err := task.Join(ctx, user, orders); err != nil {
//		return err // both have stopped, whatever happened
//	}
//	render(user.Value(), orders.Value())
//
// # Tasks
//
// [New] wraps a func(context.Context) (T, error) and runs nothing. The [Task]
// runs once, for one owner: [Task.Await], a combinator, [Task.Start] or
// [Task.Detach]. Its context is an ordinary context, and it is an OpenTelemetry
// span if the program has a provider.
//
// # Modifiers
//
// [Task.On], [Task.Timeout], [Task.CancelOn], [Task.Retry], [Task.OrElse],
// [Task.Abandon] and [Task.Through] each wrap the ones to their left. [Task.OnDiscard],
// [Task.Finally], [Task.NewTrace] and [Task.SpanKind] belong to the whole task, wherever they stand.
//
// # Combinators
//
// [Join] and [All] need every task to succeed, [AllTry] reports each, and [Map]
// and [MapTry] do the same over a slice, with a limit. [Race], [Any], [Quorum] and
// [Hedge] need only some. For work that is found along the way there is [Scoped],
// and for a server's background jobs, [NewScope].
//
// # What they all promise
//
//   - Return means stopped: bodies, cleanups and spans have ended.
//   - Every real error is reported, and no echo of the cancellation it caused.
//   - A panic is raised again in the owner, with its original stack.
//   - A value that is not delivered goes to [Task.OnDiscard] and [Undo].
//
// A context that one of them derives is cancelled when it returns. A result that
// still needs it, such as a response body, must call [Keep].
//
// # Waiting
//
// [Sleep], [Recv], [Send] and [Blocking] are waits like any other here: they fail
// if the context is cancelled already, have no effect if they fail, and give up
// the executor's turn meanwhile.
//
// The rules in full are in docs/rules.md.
package task
