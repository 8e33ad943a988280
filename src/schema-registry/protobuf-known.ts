// A registry has these files built in, and so does not list them among a schema's references.

/** Those that protobufjs ships as files. It has the rest of google/protobuf in its code. */
export const SHIPPED_FILES = ['api', 'descriptor', 'source_context', 'type'].map(
  (name) => `google/protobuf/${name}.proto`,
);

/** In each of these messages and enums the numbers run in order, so a list is enough. */
function message(name: string, fields: string): string {
  const numbered = fields.split(', ').map((field, at) => `${field} = ${at + 1};`);
  return `message ${name} { ${numbered.join(' ')} }`;
}

function enumeration(name: string, symbols: string): string {
  const numbered = symbols.split(' ').map((symbol, at) => `${symbol} = ${at};`);
  return `enum ${name} { ${numbered.join(' ')} }`;
}

function file(path: string, ...parts: string[]): [string, string] {
  const namespace = path.split('/').slice(0, -1).join('.');
  return [`${path}.proto`, `syntax = "proto3"; package ${namespace}; ${parts.join(' ')}`];
}

/** The others, by the name that imports them. */
export const KNOWN_TYPES = new Map([
  file('confluent/type/decimal', message('Decimal', 'bytes value, uint32 precision, int32 scale')),
  file('confluent/type/variant', message('Variant', 'bytes metadata, bytes value')),
  file(
    'google/type/calendar_period',
    enumeration('CalendarPeriod', 'CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR'),
  ),
  file(
    'google/type/color',
    'import "google/protobuf/wrappers.proto";',
    message('Color', 'float red, float green, float blue, google.protobuf.FloatValue alpha'),
  ),
  file('google/type/date', message('Date', 'int32 year, int32 month, int32 day')),
  file(
    'google/type/datetime',
    'import "google/protobuf/duration.proto";',
    'message DateTime { int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; int32 minutes = 5;',
    'int32 seconds = 6; int32 nanos = 7;',
    'oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; } }',
    message('TimeZone', 'string id, string version'),
  ),
  file(
    'google/type/dayofweek',
    enumeration('DayOfWeek', 'DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY'),
  ),
  file('google/type/decimal', message('Decimal', 'string value')),
  file('google/type/expr', message('Expr', 'string expression, string title, string description, string location')),
  file('google/type/fraction', message('Fraction', 'int64 numerator, int64 denominator')),
  file(
    'google/type/interval',
    'import "google/protobuf/timestamp.proto";',
    message('Interval', 'google.protobuf.Timestamp start_time, google.protobuf.Timestamp end_time'),
  ),
  file('google/type/latlng', message('LatLng', 'double latitude, double longitude')),
  file('google/type/localized_text', message('LocalizedText', 'string text, string language_code')),
  file('google/type/money', message('Money', 'string currency_code, int64 units, int32 nanos')),
  file(
    'google/type/month',
    enumeration(
      'Month',
      'MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER',
    ),
  ),
  file(
    'google/type/phone_number',
    `message PhoneNumber { ${message('ShortCode', 'string region_code, string number')}`,
    'oneof kind { string e164_number = 1; ShortCode short_code = 2; } string extension = 3; }',
  ),
  file(
    'google/type/postal_address',
    message(
      'PostalAddress',
      'int32 revision, string region_code, string language_code, string postal_code, string sorting_code, ' +
        'string administrative_area, string locality, string sublocality, repeated string address_lines, ' +
        'repeated string recipients, string organization',
    ),
  ),
  file('google/type/quaternion', message('Quaternion', 'double x, double y, double z, double w')),
  file('google/type/timeofday', message('TimeOfDay', 'int32 hours, int32 minutes, int32 seconds, int32 nanos')),
]);
