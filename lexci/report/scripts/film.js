// A camera's frames.

const bytesOf = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));

function filmPanel(film, time) {
  const figure = (frame, i) => {
    const canvas = el("canvas", { width: film.width, height: film.height });
    const rgb = bytesOf(frame), image = new ImageData(film.width, film.height);
    image.data.set(image.data.map((_, at) => (at % 4 === 3 ? 255 : rgb[at - (at >> 2)])));
    canvas.getContext("2d").putImageData(image, 0, 0);
    return el("figure", {}, canvas, time.words(film.steps[i]));
  };
  return panel(film.name, "", div("film", film.frames.map(figure)));
}
