package tensord

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	pb "tensord/tensordpb"
)

// Value is an input of a step: a [Tensor], a [Stored] tensor, a number, a
// [String], or a [Local] value of the same program. A number is weak: beside a
// tensor it takes that tensor's dtype.
type Value interface {
	operand() *pb.Operand
}

// Stored is the tensor of this name in the session, as it is before the program's writes.
type Stored string

// Local is a program's parameter, or a result of one of its steps.
type Local struct{ name string }

// Bool is a weak truth value.
type Bool bool

// Int is a weak integer.
type Int int64

// Uint is a weak integer that may be too large for [Int].
type Uint uint64

// Float is a weak real number.
type Float float64

// String is one string, as a tensor of rank 0.
type String string

func (t Tensor) operand() *pb.Operand {
	return &pb.Operand{Source: &pb.Operand_Literal{Literal: t.Proto()}}
}

func (s Stored) operand() *pb.Operand {
	return &pb.Operand{Source: &pb.Operand_Stored{Stored: string(s)}}
}

func (l Local) operand() *pb.Operand {
	return &pb.Operand{Source: &pb.Operand_Local{Local: l.name}}
}

func (b Bool) operand() *pb.Operand {
	return scalar(&pb.Scalar{Kind: &pb.Scalar_BoolValue{BoolValue: bool(b)}})
}

func (n Int) operand() *pb.Operand {
	return scalar(&pb.Scalar{Kind: &pb.Scalar_IntValue{IntValue: int64(n)}})
}

func (n Uint) operand() *pb.Operand {
	return scalar(&pb.Scalar{Kind: &pb.Scalar_UintValue{UintValue: uint64(n)}})
}

func (n Float) operand() *pb.Operand {
	return scalar(&pb.Scalar{Kind: &pb.Scalar_FloatValue{FloatValue: float64(n)}})
}

func (s String) operand() *pb.Operand {
	return NewTensor([]string{string(s)}).operand()
}

func scalar(s *pb.Scalar) *pb.Operand {
	return &pb.Operand{Source: &pb.Operand_Scalar{Scalar: s}}
}

// Integer returns a constant for an op's parameter, such as the K of TopK.
func Integer(n int64) *pb.Integer {
	return &pb.Integer{Source: &pb.Integer_Value{Value: n}}
}

// At returns the subscript that selects one position of an axis.
func At(position int64) *pb.Subscript {
	return &pb.Subscript{Kind: &pb.Subscript_At{At: Integer(position)}}
}

// Program is a list of steps, and what to do with their results. It reads one
// snapshot of a session and commits all of its writes or none. The server
// checks it; nothing is computed here.
//
// The zero value is an empty program. Once built, it may be executed many
// times, also concurrently.
type Program struct {
	// RequestID, if not empty, makes the caller's own retries take effect only once.
	RequestID string

	body                pb.Program
	parameters, results []*pb.Declaration
	preconditions       []*pb.Precondition
	define              []*pb.NamedDefinition
	deletePrograms      []string
	err                 error // Why it cannot be executed.
}

// ProgramFromText returns the program that [Session.Eval] would run, so that it
// can be given preconditions or a request id. It takes no further steps.
func ProgramFromText(source string, inputs Inputs) *Program {
	p := &Program{body: pb.Program{Source: source, Inputs: map[string]*pb.Tensor{}, Scalars: map[string]*pb.Scalar{}, Aliases: map[string]string{}}}
	for name, value := range inputs {
		switch given := value.operand().GetSource().(type) {
		case *pb.Operand_Literal:
			p.body.Inputs[name] = given.Literal
		case *pb.Operand_Scalar:
			p.body.Scalars[name] = given.Scalar
		case *pb.Operand_Stored:
			p.body.Aliases[name] = given.Stored
		default:
			p.err = invalid("INVALID_ARGUMENT", "the input %q belongs to another Program", name)
		}
	}
	return p
}

// Local names are unique in the process, so that the server refuses a value of
// another program and never takes it for one of this program's.
var locals atomic.Uint64

// Apply adds a step that has one result. op sets the Op and nothing else:
//
//	p.Apply(&pb.Step{Op: &pb.Step_Matmul{}}, Stored("docs"), query)
func (p *Program) Apply(op *pb.Step, inputs ...Value) Local {
	return p.ApplyN(1, op, inputs...)[0]
}

// ApplyN adds a step, and returns its first n results.
func (p *Program) ApplyN(n int, op *pb.Step, inputs ...Value) []Local {
	step := proto.CloneOf(op)
	for _, input := range inputs {
		step.Inputs = append(step.Inputs, input.operand())
	}
	outputs := make([]Local, n)
	for i := range outputs {
		outputs[i].name = fmt.Sprintf("%%%d", locals.Add(1))
		step.Outputs = append(step.Outputs, outputs[i].name)
	}
	p.body.Steps = append(p.body.Steps, step)
	return outputs
}

// Parameter declares what a call must give, in a program for [Session.Define].
func (p *Program) Parameter(name string) Local {
	p.parameters = append(p.parameters, &pb.Declaration{Name: name})
	return Local{name}
}

// Fetch has a value sent back, under this name in [Results].
func (p *Program) Fetch(name string, value Value) {
	p.results = append(p.results, &pb.Declaration{Name: name})
	p.body.Fetch = append(p.body.Fetch, p.local(value).name)
}

// Store keeps a value in the session, replacing any tensor of that name.
func (p *Program) Store(name string, value Value) {
	p.body.Store = append(p.body.Store, &pb.Store{Name: name, Local: p.local(value).name})
}

// Delete removes a stored tensor, which must exist.
func (p *Program) Delete(name string) {
	p.body.Delete = append(p.body.Delete, name)
}

// Define keeps another program, as it is now, in the session, in the same commit as this one's stores.
func (p *Program) Define(name string, program *Program) {
	if len(program.preconditions)+len(program.define)+len(program.deletePrograms) > 0 || program.RequestID != "" {
		p.err = invalid("INVALID_ARGUMENT", "a stored program cannot have preconditions or a request id, or change programs")
	}
	p.fail(program.err)
	definition := &pb.Definition{Parameters: program.parameters, Results: program.results, Body: &program.body}
	p.define = append(p.define, &pb.NamedDefinition{Name: name, Definition: proto.CloneOf(definition)})
}

// DeleteProgram removes a stored program, which must exist, in the same commit.
func (p *Program) DeleteProgram(name string) {
	p.deletePrograms = append(p.deletePrograms, name)
}

// Require makes the program fail with VERSION_CONFLICT unless a stored tensor
// is at this version or, for version 0, absent.
func (p *Program) Require(name string, version uint64) {
	p.preconditions = append(p.preconditions, &pb.Precondition{Name: name, Version: version})
}

// fail keeps the first error for [Session.Execute] to return.
func (p *Program) fail(err error) {
	p.err = cmp.Or(p.err, err)
}

func (p *Program) local(value Value) Local {
	if local, ok := value.(Local); ok {
		return local
	}
	return p.Apply(&pb.Step{Op: &pb.Step_Index{}}, value)
}
