package io.tensord;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.tensord.v1.Operand;
import io.tensord.v1.Step;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class TableStepsTest {
  private final Program program = new Program();
  private final TableSteps table = program.table("t");

  @Test
  void parametersAreTheLastInputsAndEachFilterKeepsItsOwn() {
    Filter cheap = Filter.of("price < most and brand == b").with("most", 30).with("b", "it's");
    Filter dear = cheap.with("most", 99.5);
    table.scan(new Scan().after(7).where(cheap));
    table.count(dear);
    List<Step> steps = program.toRequest().getProgram().getStepsList();
    assertEquals(List.of("most", "b"), steps.get(0).getTable().getParametersList());
    Value brand = Value.of("it's");
    assertEquals(operands(Value.of(7), Value.of(30), brand), steps.get(0).getInputsList());
    assertEquals(operands(Value.of(99.5), brand), steps.get(1).getInputsList());
  }

  @Test
  void stepGivesOneValueForEachOfItsResults() {
    assertEquals(4, table.get(Tensor.vector(1), List.of("a", "b")).size());
    assertEquals(4, table.search(new Search("v", Tensor.vector(1f)).columns("a", "b")).size());
    assertEquals(3, table.scan(new Scan().columns("a", "b")).size());
    assertEquals(1, table.scan(new Scan()).size());
    assertFalse(program.toRequest().getProgram().getSteps(3).getTable().getAllColumns());
  }

  @Test
  void largeValueIsStagedAndSoAreSmallOnesOnceTheyWouldFillTheRequest() {
    Tensor large = Tensor.of(new byte[(1 << 20) + 1], (1 << 20) + 1);
    Tensor small = Tensor.of(new byte[1 << 20], 1 << 20);
    table.fillColumn("c", large);
    for (int i = 0; i < 17; i++) {
      table.fillColumn("c", small);
    }
    var request = program.toRequest();
    var staged = Staging.extract(request);
    String first = request.getProgram().getSteps(0).getInputs(0).getStored();
    String last = request.getProgram().getSteps(17).getInputs(0).getStored();
    assertEquals(List.of(first, last), request.getReleaseList());
    assertEquals(large.toProto(), staged.get(first));
    assertEquals(small.toProto(), staged.get(last));
    Operand again = program.toRequest().getProgram().getSteps(0).getInputs(0);
    assertTrue(again.hasLiteral(), "the program can be executed again");
  }

  private static List<Operand> operands(Value... values) {
    return Stream.of(values).map(Value::toOperand).toList();
  }
}
