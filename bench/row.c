#include "row.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void series_add(series *self, double value)
{
    if (!isfinite(value))
        return;
    self->values[self->count++] = value;
    fprintf(stderr, "  %s, run %zu: %.4g %s\n", self->name, self->count, value, self->unit);
}

int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* NAN if it is empty. */
static double series_median(const series *self)
{
    if (!self || self->count == 0)
        return NAN;
    series sorted = *self;
    qsort(sorted.values, sorted.count, sizeof *sorted.values, compare_doubles);
    return (sorted.values[(sorted.count - 1) / 2] + sorted.values[sorted.count / 2]) / 2;
}

double series_largest(const series *self)
{
    double largest = NAN;
    for (size_t i = 0; i < self->count; i++)
        if (i == 0 || self->values[i] > largest)
            largest = self->values[i];
    return largest;
}

static double ratio(const row *self)
{
    return series_median(self->measured) / series_median(self->ceiling);
}

/* NAN unless the row is a rate. */
static double seconds(const row *self)
{
    bool is_rate = strcmp(self->measured->unit, "GB/s") == 0;
    return is_rate ? (double)self->bytes / 1e9 / series_median(self->measured) : NAN;
}

static bool bounds_a_ratio(const target *goal)
{
    return goal->kind == RATIO_AT_LEAST || goal->kind == RATIO_AT_MOST;
}

static bool is_a_floor(const target *goal)
{
    return goal->kind == AT_LEAST || goal->kind == RATIO_AT_LEAST;
}

/* What the target bounds; NAN if there is no target or no figure. */
static double bounded_value(const row *self)
{
    if (self->target.kind == NO_TARGET)
        return NAN;
    return bounds_a_ratio(&self->target) ? ratio(self) : series_median(self->measured);
}

static bool is_met(const row *self)
{
    return is_a_floor(&self->target) ? bounded_value(self) >= self->target.bound
                                     : bounded_value(self) <= self->target.bound;
}

static json_t *number_to_json(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

static json_t *series_to_json(const series *self)
{
    if (!self)
        return json_null();
    json_t *runs = json_array();
    for (size_t i = 0; i < self->count; i++)
        json_array_append_new(runs, json_real(self->values[i]));
    return json_pack("{ss ss so so}", "name", self->name, "unit", self->unit, "median",
                     number_to_json(series_median(self)), "runs", runs);
}

static json_t *target_to_json(const target *self)
{
    static const char *const keys[] = {[AT_LEAST] = "at_least",
                                       [AT_MOST] = "at_most",
                                       [RATIO_AT_LEAST] = "ratio_at_least",
                                       [RATIO_AT_MOST] = "ratio_at_most"};
    return self->kind == NO_TARGET ? json_null() : json_pack("{sf}", keys[self->kind], self->bound);
}

json_t *row_to_json(const row *self)
{
    json_t *object = series_to_json(self->measured);
    json_object_set_new(object, "bytes", json_integer((json_int_t)self->bytes));
    json_object_set_new(object, "seconds", number_to_json(seconds(self)));
    json_object_set_new(object, "ceiling", series_to_json(self->ceiling));
    json_object_set_new(object, "ratio", number_to_json(ratio(self)));
    json_object_set_new(object, "target", target_to_json(&self->target));
    json_object_set_new(object, "met",
                        isnan(bounded_value(self)) ? json_null() : json_boolean(is_met(self)));
    json_object_set_new(object, "detail", series_to_json(self->detail));
    return object;
}

static void print_target(const row *self, FILE *stream)
{
    const target *goal = &self->target;
    const char *side = is_a_floor(goal) ? "least" : "most";
    if (bounds_a_ratio(goal))
        fprintf(stream, "; target at %s %.4g%%", side, 100 * goal->bound);
    else if (goal->kind != NO_TARGET)
        fprintf(stream, "; target at %s %.4g %s", side, goal->bound, self->measured->unit);
    if (!isnan(bounded_value(self)))
        fputs(is_met(self) ? ": met" : ": NOT MET", stream);
}

void row_print(const row *self, FILE *stream)
{
    const series *measured = self->measured;
    fprintf(stream, "%-23s %8.4g %s", measured->name, series_median(measured), measured->unit);
    if (isfinite(seconds(self)))
        fprintf(stream, " (%.3g s)", seconds(self));
    if (isfinite(ratio(self)))
        fprintf(stream, "; %.1f%% of %s, %.4g %s", 100 * ratio(self), self->ceiling->name,
                series_median(self->ceiling), self->ceiling->unit);
    if (self->detail)
        fprintf(stream, "; %s: %.6g %s", self->detail->name, series_median(self->detail),
                self->detail->unit);
    print_target(self, stream);
    fputc('\n', stream);
}
