package cancelerr

import (
	"errors"
	"reflect"
)

// Some clients report a cancellation with an error of their own, which does not wrap ctx.Err().
// The functions here recognise those errors by their methods or their text. Naming their types
// would link gRPC, connect and database/sql into every program that imports cotask.

// isClientsCancellation reports whether err itself, and not what it wraps, is such an error.
// It panics if a method of err does, or has a signature that it does not expect.
func isClientsCancellation(err error) bool {
	return wasKilled(err) || isCancelledQuery(err) || isFinishedTransaction(err) || isCancelledConnectCall(err) || isCancelledGRPCCall(err)
}

// isCancelledQuery is true of the query_canceled error that PostgreSQL sends, and lib/pq returns.
func isCancelledQuery(err error) bool {
	query, ok := err.(interface{ SQLState() string })
	return ok && query.SQLState() == "57014"
}

var plainErrorType = reflect.TypeOf(errors.New(""))

// isFinishedTransaction is true of sql.ErrTxDone. Package sql rolls a transaction back when its
// context ends, and from then on returns that error.
func isFinishedTransaction(err error) bool {
	return reflect.TypeOf(err) == plainErrorType && err.Error() == "sql: transaction has already been committed or rolled back"
}

// isCancelledConnectCall checks the package of the code, since many errors have a Code method.
func isCancelledConnectCall(err error) bool {
	code := reflect.ValueOf(err).MethodByName("Code")
	return code.IsValid() && code.Type().NumOut() == 1 && code.Type().Out(0).PkgPath() == "connectrpc.com/connect" && isCancelledCode(code)
}

func isCancelledGRPCCall(err error) bool {
	status := reflect.ValueOf(err).MethodByName("GRPCStatus")
	return status.IsValid() && isCancelledCode(status.Call(nil)[0].MethodByName("Code"))
}

// isCancelledCode calls a method that returns a status code. gRPC and connect share the numbers.
func isCancelledCode(method reflect.Value) bool {
	const canceled, deadlineExceeded = 1, 4
	code := method.Call(nil)[0].Uint()
	return code == canceled || code == deadlineExceeded
}
