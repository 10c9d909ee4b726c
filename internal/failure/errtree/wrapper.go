package errtree

// A Wrapper is embedded in each error of the library's that only adds to another.
type Wrapper struct{ Err error }

func (w Wrapper) Error() string { return Text(w.Err) }
func (w Wrapper) Unwrap() error { return w.Err }

// ErrorType lets OpenTelemetry's error.type see through the wrapper.
func (w Wrapper) ErrorType() string { return Type(w.Err) }

// NetTimeout is embedded in an error to make it a net.Error that is a timeout.
type NetTimeout struct{}

// Timeout implements net.Error.
func (NetTimeout) Timeout() bool { return true }

// Temporary implements net.Error.
func (NetTimeout) Temporary() bool { return true }

// A Tagged error has the message of its tag and then that of Err, and matches both. It unwraps to
// Err alone, so it is an echo whenever Err is.
type Tagged struct {
	Tag error
	Wrapper
}

// Tag returns a Tagged error.
func Tag(tag, err error) error { return Tagged{tag, Wrapper{err}} }

func (t Tagged) Error() string { return t.Tag.Error() + ": " + t.Wrapper.Error() }

// Is makes t match its tag.
func (t Tagged) Is(target error) bool { return target == t.Tag }

// Permanent is task.Permanent, for an error that is not nil.
func Permanent(err error) error { return permanent{Wrapper{err}} }

// IsPermanent is task.IsPermanent.
func IsPermanent(err error) bool { return permanence.Holds(err) }

var permanence = NewTest(func(err error) bool {
	_, ok := err.(permanent)
	return ok
})

type permanent struct{ Wrapper }

// Timeout is for os.IsTimeout and url.Error, which do not unwrap.
func (p permanent) Timeout() bool { return IsTimeout(p.Err) }

// IsTimeout asks the first error in err's tree that has a Timeout method.
func IsTimeout(err error) bool {
	inner, ok := Find[interface{ Timeout() bool }](err)
	return ok && Ask(inner.Timeout)
}
