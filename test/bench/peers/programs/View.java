import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.LocalDate;
import java.time.OffsetDateTime;

/** The fields of a page view. Parsing stops once it has what is wanted, so the rest is never validated. */
record View(String id, long hour, String user, String page) {
  static final long HOUR_MS = 3_600_000;
  private static final JsonFactory JSON = new JsonFactory();

  static View parse(byte[] event) {
    String id = null, user = null, page = null;
    long hour = -1;
    try (var parser = JSON.createParser(event)) {
      parser.nextToken();
      while (id == null || hour < 0 || user == null || page == null) {
        switch (parser.nextFieldName()) {
          case "event_id" -> id = parser.nextTextValue();
          case "ts" -> hour = nextHour(parser);
          case "user_id" -> user = parser.nextTextValue();
          case "page" -> page = parser.nextTextValue();
          default -> skipValue(parser);
        }
      }
      return new View(id, hour, user, page);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  static String idOf(byte[] event) {
    try (var parser = JSON.createParser(event)) {
      parser.nextToken();
      while (!parser.nextFieldName().equals("event_id")) skipValue(parser);
      return parser.nextTextValue();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static void skipValue(JsonParser parser) throws IOException {
    parser.nextToken();
    parser.skipChildren();
  }

  /** Hours since 1970. A time in UTC is read in place, without java.time's slow parser. */
  private static long nextHour(JsonParser parser) throws IOException {
    parser.nextToken();
    char[] text = parser.getTextCharacters();
    int at = parser.getTextOffset();
    if (text[at + parser.getTextLength() - 1] != 'Z') {
      return OffsetDateTime.parse(parser.getText()).toEpochSecond() / 3600;
    }
    int year = 100 * twoDigits(text, at) + twoDigits(text, at + 2);
    var date = LocalDate.of(year, twoDigits(text, at + 5), twoDigits(text, at + 8));
    return 24 * date.toEpochDay() + twoDigits(text, at + 11);
  }

  private static int twoDigits(char[] text, int at) {
    return 10 * (text[at] - '0') + text[at + 1] - '0';
  }
}
